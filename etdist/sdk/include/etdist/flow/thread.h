/* A thread that can move: a coroutine, whose frame is the state that travels. Its breakpoints only
 * write down a request. threads.h carries it out. */
#pragma once

#include <coroutine>
#include <etdist/flow/inbox.h>
#include <etdist/flow/state.h>

namespace flow {

namespace detail {

/* An update of a home's item. Without `apply`, it tells that the thread itself has arrived. */
struct Command {
    void (*apply)(void *item, uint64_t operand);
    uint64_t operand; /* the amount, or the address of a large one */
    uint32_t item; /* scratchpad addresses have 32 bits */
    uint32_t thread;
};

/* An amount that is too large for a command. It stays where it is until the home has room. */
struct Parcel {
    void (*send)(const Parcel *, void *locker);
};

/* Where the next thread of this hart is born. */
inline constinit thread_local struct Cradle {
    void *frame;
    uint32_t room, needed;
} cradle{};

inline constinit thread_local uint32_t emit_room = 0;

} // namespace detail

struct Thread {
    struct promise_type {
        detail::Command command;
        Inbox<detail::Command>::Ticket ticket;
        uint32_t next_blocked, emits, bytes;
        bool has_parcel; /* then the operand points to it, until it is sent */

        void emit(Rank to, uint32_t item, decltype(command.apply) apply, uint64_t operand, bool is_parcel)
        {
            ticket.to = to, command = {apply, operand, item, command.thread}, has_parcel = is_parcel;
        }

        static void *operator new(size_t bytes)
        {
            detail::require(bytes <= detail::cradle.room, "flow: a thread's state is %lu bytes, but state_bytes is %u\n",
                            bytes, detail::cradle.room);
            detail::cradle.needed = bytes;
            return detail::cradle.frame;
        }
        static void operator delete(void *) {}

        Thread get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
        std::suspend_always initial_suspend() { return {}; }
        std::suspend_always final_suspend() noexcept { return {}; }
        void return_void() {}
        void unhandled_exception() {}
    };

    std::coroutine_handle<promise_type> handle;
};

namespace detail {

struct [[nodiscard("co_await it")]] Move {
    Rank to;

    bool await_ready() const { return to == me(); }
    void await_suspend(std::coroutine_handle<Thread::promise_type> thread) const
    {
        require(to < hart_count(), "flow: the launch has no hart of rank %u\n", to);
        thread.promise().command.apply = nullptr;
        thread.promise().ticket.to = to;
    }
    void await_resume() const {}
};

template <class T> struct [[nodiscard("co_await it")]] SmallAddition {
    Rank to;
    uint32_t item;
    char bytes[sizeof(T)];

    static void apply(void *item, uint64_t operand)
    {
        T amount;
        __builtin_memcpy(&amount, &operand, sizeof(T));
        add_value(*static_cast<T *>(item), amount);
    }

    bool await_ready() const { return false; }
    void await_suspend(std::coroutine_handle<Thread::promise_type> thread) const
    {
        uint64_t operand = 0;
        __builtin_memcpy(&operand, bytes, sizeof(T));
        thread.promise().emit(to, item, apply, operand, false);
    }
    void await_resume() const {}
};

template <class T> struct [[nodiscard("co_await it")]] LargeAddition : Parcel {
    Rank to;
    uint32_t item;
    std::conditional_t<IS_TILE<T>, TileView, const T &> amount;

    static void send_amount(const Parcel *parcel, void *locker)
    {
        const auto &amount = static_cast<const LargeAddition *>(parcel)->amount;
        if constexpr (IS_TILE<T>)
            tile_barrier(), write_tile(amount, *static_cast<T *>(locker));
        else
            copy_value(*static_cast<T *>(locker), amount);
        hand_over(*static_cast<T *>(locker));
    }

    static void apply(void *item, uint64_t locker)
    {
        add_value(*static_cast<T *>(item), *reinterpret_cast<T *>(locker));
        hand_over(*reinterpret_cast<T *>(locker));
    }

    bool await_ready() const { return false; }
    void await_suspend(std::coroutine_handle<Thread::promise_type> thread) const
    {
        require(sizeof(T) <= emit_room, "flow: an emitted value is %lu bytes, but emit_bytes is %u\n", sizeof(T), emit_room);
        thread.promise().emit(to, item, apply, uint64_t(static_cast<const Parcel *>(this)), true);
    }
    void await_resume() const {}
};

template <class T> struct [[nodiscard("add to it with +=")]] Target {
    Rank to;
    uint32_t item;

    SmallAddition<T> operator+=(const T &amount) const
        requires(sizeof(T) <= sizeof(uint64_t))
    {
        SmallAddition<T> addition{to, item, {}};
        __builtin_memcpy(addition.bytes, &amount, sizeof(T));
        return addition;
    }

    LargeAddition<T> operator+=(decltype(LargeAddition<T>::amount) amount) const
        requires(sizeof(T) > sizeof(uint64_t))
    {
        return {{LargeAddition<T>::send_amount}, to, item, amount};
    }
};

} // namespace detail

/* co_await at(state, i) goes on where state[i] is. */
template <class State> detail::Move at(const State &state, uint32_t index) { return {state.place_of(index)}; }

/* co_await at(pool) goes on at one of the pool's harts, which a hart picks in turn. */
inline detail::Move at(Group pool)
{
    detail::require(pool.size, "flow: the pool is empty\n");
    return {pool.has_me() ? me() : pool[(me() + detail::here.pool_moves++) % pool.size]};
}

/* co_await (emit(home, i) += value) sends the value, and goes on where it is. */
template <class T> detail::Target<T> emit(const Home<T> &home, uint32_t index)
{
    return {home.place_of(index), uint32_t(uint64_t(home.address_of(index)))};
}

} // namespace flow

template <class... Parameters> struct std::coroutine_traits<flow::Thread, Parameters...> {
    static_assert((std::is_trivially_copyable_v<Parameters> && ...),
                  "a thread is a plain function of plain values: a reference would point into the stack that it left");
    using promise_type = flow::Thread::promise_type;
};
