#ifndef SHARDWRIGHT_RUNTIME_SUPPORT_OVERLOADED_H
#define SHARDWRIGHT_RUNTIME_SUPPORT_OVERLOADED_H

namespace shardwright::runtime {

/// Joins lambdas into one visitor for std::visit.
template <typename... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};

} // namespace shardwright::runtime

#endif // SHARDWRIGHT_RUNTIME_SUPPORT_OVERLOADED_H
