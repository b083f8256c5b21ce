"""How the command behaves towards terminals, signals, shells, editors and git."""

import json
import os
import pty
import re
import shutil
import signal
import struct
import subprocess
from pathlib import Path

import pytest
from helpers import BIN, ROOT, hashes, tensorctl

WITH_COMMAND = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}", "TERM": "xterm"}


def shell(script, program="bash"):
    if shutil.which(program) is None:
        pytest.skip(f"{program} is not installed")
    done = subprocess.run([program, "-c", script], env=WITH_COMMAND, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def write_endless(path):
    """A few small tensors and a TiB of zeros, in a file that is mostly a hole."""
    sizes = {"a": 8, "b": 8, "c": 2**40}
    header, end = {}, 0
    for name, size in sizes.items():
        header[name] = {"dtype": "U8", "shape": [size], "data_offsets": [end, end + size]}
        end += size
    text = json.dumps(header).encode()
    with open(path, "wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        file.truncate(file.tell() + end)


def start_on_terminal(*arguments):
    """Returns the process once it has drawn a progress bar, with the terminal and what was drawn."""
    terminal, its_end = pty.openpty()
    process = subprocess.Popen(
        [BIN / "tensorctl", *arguments], stderr=its_end, env=WITH_COMMAND,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )  # fmt: skip
    os.close(its_end)
    drawn = b""
    while b"left" not in drawn:
        drawn += os.read(terminal, 1000)
    return process, terminal, drawn.decode()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_erases_the_progress_bar_and_leaves_no_file(number):
    os.mkdir("model")
    write_endless("model/model.safetensors")
    Path("model/config.json").write_text("{}")
    process, terminal, drawn = start_on_terminal("convert", "model", "out/", "--to", "tckpt", "--compress", "fast")
    try:
        staged = os.listdir("out")
        process.send_signal(number)
        assert process.wait(60) == -number
    finally:
        process.kill()
    assert any(name.endswith(".tmp") for name in staged)
    assert re.search(r"converting \[[= ]+\] \S+% of 1.0 TiB  [\d.]+ \w+/s  \d+ \w+ left", drawn)
    assert os.read(terminal, 10000).endswith(b"\r\x1b[K")
    assert os.listdir() == ["model"]


def test_a_pipe_gets_no_progress_bar():
    write_endless("endless.safetensors")
    assert shell("timeout 1 tensorctl verify endless.safetensors 2>&1; echo $?") == "124\n"


def test_a_closed_pipe_ends_quietly_even_where_the_signal_is_ignored():
    shell("example_demo_models")
    for command in ("show base.tckpt embed.weight --all", "convert base.tckpt - --to tckpt"):
        assert shell(f"trap '' PIPE; tensorctl {command} | head -c 1 >/dev/null; echo ${{PIPESTATUS[0]}}") == "141\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_indexes_and_hashes_read_the_same_however_an_editor_saved_them(encoding):
    shell("example_demo_models")
    tensorctl("convert", "base.tckpt", "set", "--shard-size", "200kB", "--rename", "embed=é語🙂")
    index = Path("set/model.safetensors.index.json")
    clean, expected = json.loads(index.read_text()), hashes("set")
    listing = json.loads(tensorctl("inspect", "set", "--json", "--hash").stdout)
    for margin in ("", "\r\n", " " * 5, " " * 8, "\t\r\n" * 9):
        for path, content in ((index, clean), (Path("hashes.json"), listing)):
            text = json.dumps(content, indent="\t", separators=(" ,", " : "), ensure_ascii=False).replace("\n", "\r\n")
            path.write_bytes((("\ufeff" if encoding.endswith("be") else "") + margin + text + margin).encode(encoding))
        assert hashes("set") == hashes(index) == expected
        tensorctl("verify", "set", "--against", "hashes.json")


def test_the_git_recipe_in_the_manual_works():
    recipe = re.search(r"## git diff\n.*?```sh\n(.*?)```", (ROOT / "docs/comparing.md").read_text(), re.S)[1]
    shell(f"example_demo_models && git init -q . 2>/dev/null\n{recipe}")
    assert "10 tensors in 9 storages" in shell("cp base.tckpt 'a b.tckpt'; git add 'a b.tckpt'; git diff --cached")
    changed = shell("cp tuned.tckpt 'a b.tckpt'; git diff")
    assert changed.startswith("a b.tckpt\ndifferent: 8 tensors identical, 2 changed")
    assert "deleted" in shell("rm 'a b.tckpt'; git diff")


def test_the_man_page_completions_and_manual_know_every_flag():
    manual = (ROOT / "docs/command-line.md").read_text()
    man_page = tensorctl("man").stdout.replace("\\-", "-")
    for command in ("inspect", "show", "convert", "diff", "verify", "average", "log", "prune"):
        flags = set(re.findall(r"^  (?:-\w,)?(--[\w-]+)", tensorctl(command, "--help").stdout, re.M))
        assert set(complete_in_bash(command, "--")) == flags
        assert [flag for flag in flags - {"--help"} if flag not in manual or flag not in man_page] == []


def complete_in_bash(*words):
    return shell(
        f"source <(tensorctl completions bash); COMP_WORDS=(tensorctl {' '.join(words)}); COMP_CWORD={len(words)}; "
        '_tensorctl; echo "${COMPREPLY[@]}"'
    ).split()


def test_bash_completes_commands_and_values_and_leaves_files_to_the_shell():
    assert complete_in_bash("co") == ["convert", "completions"]
    assert complete_in_bash("diff", "--match", "c") == ["content"]
    assert complete_in_bash("diff", "--html", "c") == []


def test_fish_completes():
    offered = shell("tensorctl completions fish | source; complete -C 'tensorctl diff --match c'", "fish")
    assert offered.split()[0] == "content"


def test_zsh_completes():
    script = r"""
        zmodload zsh/zpty; zpty session zsh -f
        zpty -w session 'autoload compinit; compinit -uD; source <(tensorctl completions zsh)'
        zpty -w session $'tensorctl diff --mat\tc\t\C-aecho typed-$?: \C-e :end-$?'
        zpty -r session seen '*:end-0*'; zpty -d; print -r -- $seen
    """
    assert "typed-0: tensorctl diff --match content" in shell(script, "zsh")
