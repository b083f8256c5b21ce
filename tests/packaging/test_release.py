"""Uses each package of the release on a bare system. Run it with `tools/dev test-release`."""

import http.server
import json
import os
import re
import shutil
import ssl
import subprocess
import tarfile
import threading
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
GOLDEN = ROOT / "testdata/golden/valid/every_feature.tckpt"
COMPILER = BUILD / "portable-tools" / f"{os.uname().machine}-conda-linux-gnu"
COMPILED_IN = {"cli11", "dlpack", "fmtlib", "highway", "libzstd", "nlohmann-json3", "protozero", "utfcpp", "xxhash"}
LINKED_IN = {"curl", "libdeflate", "libmd", "openssl", "protobuf", "re2", "snappy", "zlib", "GCC's"}


def run(*words, **options):
    return subprocess.run(list(map(str, words)), stdout=subprocess.PIPE, text=True, check=True, **options).stdout


def package(pattern):
    [found] = (BUILD / "packages").glob(pattern)
    return found


def noticed(notices):
    return set(re.findall(r"^======== (\S+)", notices, re.MULTILINE))


class Golden(http.server.BaseHTTPRequestHandler):
    """Serves one file, in ranges."""

    def do_GET(self):
        whole = GOLDEN.read_bytes()
        first, last = self.headers["Range"].removeprefix("bytes=").split("-")
        part = range(len(whole))[int(first) : int(last or len(whole)) + 1] if first else range(len(whole))[-int(last) :]
        self.send_response(206)
        self.send_header("Content-Range", f"bytes {part[0]}-{part[-1]}/{len(whole)}")
        self.send_header("Content-Length", str(len(part)))
        self.send_header("ETag", '"1"')
        self.end_headers()
        self.wfile.write(whole[part.start : part.stop])


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """The https URL of the golden file, and the certificate that it takes to trust it."""
    folder = tmp_path_factory.mktemp("server")
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    subject = ["-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost"]
    run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", certificate, *subject)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Golden) as listener:
        listener.socket = context.wrap_socket(listener.socket, server_side=True)
        threading.Thread(target=listener.serve_forever, daemon=True).start()
        yield f"https://localhost:{listener.server_port}/model.tckpt", certificate
        listener.shutdown()


class System:
    """A root folder, and nothing else of this machine but `shared`."""

    def __init__(self, root):
        self.root = root
        self.shared = []
        self.put(GOLDEN, "/work/model.tckpt")

    def put(self, file, path):
        inside = self.root / path.lstrip("/")
        inside.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, inside)

    def start(self, *words):
        mounts = ["--bind", self.root, "/", "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp"]
        mounts += [word for folder in self.shared for word in ("--ro-bind", folder, folder)]
        settings = ["--clearenv", "--setenv", "PATH", "/app/bin:/usr/bin", "--chdir", "/work"]
        return subprocess.run(["bwrap", *mounts, *settings, *words], capture_output=True, text=True, check=False)

    def run(self, *words):
        done = self.start(*words)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def check_command(self, url):
        self.run("tensorctl", "convert", url, "copy.tckpt", "--compress", "fast", "--check", "--force")
        self.run("tensorctl", "diff", "model.tckpt", "copy.tckpt")
        self.run("tensorctl", "verify", "copy.tckpt", url)
        found = json.loads(self.run("tensorctl", "inspect", "copy.tckpt", "--json", "--hash"))
        assert found["fingerprint"] == json.loads(GOLDEN.with_suffix(".json").read_text())["fingerprint"]


@pytest.fixture
def old_system(tmp_path):
    """glibc 2.28 alone: no shell, no C++ runtime, no libcurl and no certificates."""
    shutil.copytree(COMPILER / "sysroot/lib64", tmp_path / "root/lib64", symlinks=True)
    system = System(tmp_path / "root")
    assert "version 2.28" in system.run("/lib64/libc.so.6")
    return system


def unpack_tarball(system):
    with tarfile.open(package("*-portable.tar.gz")) as archive:
        archive.extractall(system.root / "unpacked")
    [folder] = (system.root / "unpacked").iterdir()
    return folder.rename(system.root / "app")


@pytest.mark.parametrize(
    "bundle", ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem"]
)
def test_the_tarball_s_command_needs_only_glibc(old_system, server, bundle):
    url, certificate = server
    unpack_tarball(old_system)
    assert "install ca-certificates" in old_system.start("tensorctl", "inspect", url).stderr
    old_system.put("/etc/ssl/certs/ca-certificates.crt", bundle)
    assert "SSL_CERT_FILE names the authorities" in old_system.start("tensorctl", "inspect", url).stderr
    old_system.put(certificate, bundle)
    old_system.check_command(url)


def test_the_tarball_has_the_c_library_and_the_notices(old_system):
    app = unpack_tarball(old_system)
    assert noticed((app / "share/doc/tensorctl/THIRD-PARTY-NOTICES").read_text()) >= COMPILED_IN | LINKED_IN
    assert "PATH)" not in run("readelf", "-d", app / "bin/tensorctl", app / "lib/libtensorctl_c.so")
    flags = run("pkg-config", "--cflags", "--libs", app / "lib/pkgconfig/tensorctl-c.pc").split()
    compiler = COMPILER.parent / "bin" / f"{COMPILER.name}-gcc"
    run(compiler, ROOT / "docs/examples/first_values.c", *flags, "-Wl,-rpath,/app/lib", "-o", app / "bin/first_values")
    assert old_system.run("first_values", "model.tckpt", "transposed").split() == ["0", "6", "12", "18"]


@pytest.mark.parametrize(
    ("python", "tag"),
    [("python3.10", "cp310"), ("python3.11", "cp311"), ("python3.12", "abi3"), ("python-newest", "abi3")],
)
def test_a_wheel_works_under_the_old_glibc(old_system, server, python, tag):
    url, certificate = server
    wheel = package(f"*-{tag}-manylinux_2_28_*.whl")
    with zipfile.ZipFile(wheel) as archive:
        [notices] = (name for name in archive.namelist() if name.endswith("licenses/THIRD-PARTY-NOTICES"))
        assert noticed(archive.read(notices).decode()) >= COMPILED_IN | LINKED_IN | {"nanobind", "robin-map"}

    # The wheels that it needs are fetched out here, and pip installs them in there.
    interpreter = BUILD / python / "bin/python"
    platforms = [f"--platform=manylinux{name}_{os.uname().machine}" for name in ("_2_28", "_2_27", "2014")]
    run(
        interpreter, "-m", "pip", "download", "--only-binary=:all:", *platforms, "-d", old_system.root / "wheels", wheel
    )
    old_system.shared.append(BUILD / python)
    old_system.put(certificate, "/etc/pki/tls/certs/ca-bundle.crt")
    # manylinux lets a wheel count on these. Ours needs the first, and NumPy's all three.
    for name in ("libgcc_s.so.1", "libstdc++.so.6", "libz.so.1"):
        old_system.put(BUILD / "portable-tools/lib" / name, f"/lib64/{name}")
    old_system.run(interpreter, "-m", "venv", "/app")
    old_system.run("python", "-m", "pip", "install", "--no-index", "--find-links=/wheels", "tensorctl")
    old_system.run("python", "-c", (ROOT / "tests/packaging/use_package.py").read_text())
    # Python's own OpenSSL is loaded beside ours.
    old_system.run("python", "-c", f"import ssl, tensorctl; assert tensorctl.diff('model.tckpt', '{url}').equal")
    old_system.check_command(url)


@pytest.mark.skipif(os.geteuid() != 0, reason="debootstrap needs root")
def test_the_deb_brings_all_that_it_needs(tmp_path, server):
    url, certificate = server
    sources = run("apt-get", "indextargets", "--format", "$(RELEASE) $(REPO_URI)", "Label: Debian").splitlines()
    release, mirror = min(sources).split()
    run("debootstrap", "--variant=minbase", release, tmp_path / "root", mirror)
    system = System(tmp_path / "root")
    system.put(package("*.deb"), "/work/tensorctl.deb")
    system.put(certificate, "/usr/local/share/ca-certificates/test.crt")
    run("chroot", system.root, "sh", "-c", "apt-get update && apt-get install -y --no-install-recommends /work/*.deb")
    system.check_command(url)
    assert noticed((system.root / "usr/share/doc/tensorctl/THIRD-PARTY-NOTICES").read_text()) >= COMPILED_IN


def test_the_sdist_has_what_builds_it(tmp_path):
    with tarfile.open(package("tensorctl-*[0-9].tar.gz")) as archive:
        archive.extractall(tmp_path)
    [source] = tmp_path.iterdir()
    assert not (source / "build").exists()
    run("cmake", "-S", source, "-B", tmp_path / "build", "-DTENSORCTL_BUILD_TESTS=OFF")
