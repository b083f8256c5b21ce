// What a store answers when it cannot do something.
#include "io/store.h"

#include "core/fail.h"
#include "io/transaction.h"

namespace tensorctl {
namespace {

[[noreturn]] void fail_unable(std::string_view action) { fail(ErrorCode::unsupported, "cannot {} there", action); }

}  // namespace

void Store::list(const Key& /*folder*/, const Visit& /*visit*/) const { fail_unable("list a folder"); }

std::unique_ptr<Transaction> Store::begin(const TransactionOptions& /*options*/) const { fail_unable("write"); }

void Store::rename(const Key& /*from*/, const Key& /*to*/) const { fail_unable("rename a file"); }

}  // namespace tensorctl
