// A helper for std::visit.
#pragma once

namespace tensorctl {

/// Makes one visitor for std::visit out of a lambda for each case.
template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};

template <class... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

}  // namespace tensorctl
