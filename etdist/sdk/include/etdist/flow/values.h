/* How values of any type are copied, added and passed on. Tiles go round the caches. */
#pragma once

#include <etdist/flow/tiles.h>
#include <type_traits>

namespace flow::detail {

template <class T> constexpr bool IS_TILE = std::is_same_v<T, Tile>;
template <class T> constexpr bool ARE_TILES = IS_TILE<std::remove_all_extents_t<T>>;

template <class T> void copy_value(T &to, const T &from)
{
    if constexpr (IS_TILE<T>) {
        tile_barrier();
        write_tile(from, to);
    } else if constexpr (ARE_TILES<T>) {
        for (size_t i = 0; i < std::extent_v<T>; i++)
            copy_value(to[i], from[i]);
    } else {
        static_assert(std::is_trivially_copyable_v<T>, "a value travels as its bytes, and a tile outside any struct");
        __builtin_memcpy_inline(&to, &from, sizeof(T));
    }
}

template <class T> void clear_value(T &value)
{
    if constexpr (IS_TILE<T>) {
        alignas(LINE) static constexpr char ZEROS[LINE]{};
        write_tile({uint64_t(ZEROS), 0}, value);
    } else if constexpr (std::is_array_v<T>) {
        for (auto &item : value)
            clear_value(item);
    } else {
        value = T{};
    }
}

/* An array that has no += of its own adds item by item. */
template <class T> void add_value(T &sum, const T &part)
{
    if constexpr (IS_TILE<T>)
        add_tile(sum, part);
    else if constexpr (requires { sum += part; })
        sum += part;
    else
        for (size_t i = 0; auto &item : sum)
            add_value(item, part[i++]);
}

/* Writes these scratchpad lines back and drops them. Every hart does so when it has finished with
 * a slot, be it as writer or reader. So the next one to get the slot never has an old copy. */
inline void hand_over(const void *start, uint32_t bytes)
{
    FENCE
    evict(to_L2, start, bytes - 1);
    WAIT_CACHEOPS
}

template <class T> void hand_over(const T &slot)
{
    if constexpr (ARE_TILES<T>)
        tile_barrier();
    else
        hand_over(&slot, sizeof(T));
}

template <class T> void deliver(T &slot, const T &value)
{
    copy_value(slot, value);
    hand_over(slot);
}

} // namespace flow::detail
