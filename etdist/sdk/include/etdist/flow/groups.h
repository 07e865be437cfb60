/* Where the caller is, and groups of harts. */
#pragma once

#include <platform.h>

namespace flow {

/* Harts count from 0 without gaps, whatever the shire mask. */
using Rank = uint32_t;

constexpr uint32_t HARTS_PER_SHIRE = 64, MOST_SHIRES = 32;

namespace detail {

/* Not in an object that a thread could carry off to another hart. */
inline constinit thread_local struct Place {
    Rank rank;
    uint32_t shires, pool_moves;
    bool has_started;
    uint8_t shire_ids[MOST_SHIRES];
} here{};

template <class... Values> void require(bool condition, const char *complaint, Values... values)
{
    if (__builtin_expect(!condition, false)) {
        et_printf(complaint, values...);
        et_abort();
    }
}

constexpr uint32_t divide_up(uint32_t a, uint32_t b) { return (a + b - 1) / b; }

} // namespace detail

inline Rank me() { return detail::here.rank; }
inline uint32_t my_shire() { return me() / HARTS_PER_SHIRE; }
inline uint32_t shire_count() { return detail::here.shires; }
inline uint32_t hart_count() { return shire_count() * HARTS_PER_SHIRE; }

/* Evenly spaced harts. A rank converts to a group of one. */
struct Group {
    Rank first;
    uint32_t size, stride;

    Group(Rank first, uint32_t size = 1, uint32_t stride = 1) : first(first), size(size), stride(stride) {}

    Rank operator[](uint32_t index) const { return first + index * stride; }
    uint32_t my_index() const { return (me() - first) / stride; }
    bool has_me() const { return me() >= first && (me() - first) % stride == 0 && my_index() < size; }
};

inline Group all_harts() { return {0, hart_count()}; }

/* Hart 0 or hart 1 of every minion: of the launch, or of one shire. */
inline Group minions(uint32_t thread = 0) { return {thread, hart_count() / 2, 2}; }
inline Group minions_of(uint32_t shire, uint32_t thread = 0)
{
    return {shire * HARTS_PER_SHIRE + thread, HARTS_PER_SHIRE / 2, 2};
}

/* A group as a two-dimensional index space. Its rows and columns are groups. */
struct Grid {
    Group members;
    uint32_t columns;

    Group row(uint32_t i) const { return {members[i * columns], columns, members.stride}; }
    Group column(uint32_t j) const { return {members[j], members.size / columns, members.stride * columns}; }
    uint32_t my_row() const { return members.my_index() / columns; }
    uint32_t my_column() const { return members.my_index() % columns; }
};

} // namespace flow
