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
    uint64_t operand;
    uint32_t item; /* scratchpad addresses have 32 bits */
    uint32_t thread;
};

/* Where the next thread of this hart is born. */
inline constinit thread_local struct Cradle {
    void *frame;
    uint32_t room, needed;
} cradle{};

} // namespace detail

struct Thread {
    struct promise_type {
        detail::Command command;
        Inbox<detail::Command>::Ticket ticket;
        uint32_t next_blocked, emits, bytes;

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

template <class T> struct [[nodiscard("co_await it")]] Addition {
    static_assert(sizeof(T) <= sizeof(Command::operand), "to add a larger value, go to its home with at()");
    Rank to;
    uint32_t item;
    T amount;

    static void apply(void *item, uint64_t operand)
    {
        T amount;
        __builtin_memcpy(&amount, &operand, sizeof(T));
        *static_cast<T *>(item) += amount;
    }

    Addition operator+=(T value) const { return {to, item, value}; }

    bool await_ready() const { return false; }
    void await_suspend(std::coroutine_handle<Thread::promise_type> thread) const
    {
        Command &command = thread.promise().command;
        command.apply = apply, command.item = item;
        __builtin_memcpy(&command.operand, &amount, sizeof(T));
        thread.promise().ticket.to = to;
    }
    void await_resume() const {}
};

} // namespace detail

/* co_await at(state, i) goes on where state[i] is. */
template <class State> detail::Move at(const State &state, uint32_t index) { return {state.place_of(index)}; }

/* co_await at(pool) goes on at one of the pool's harts. */
inline detail::Move at(Group pool) { return {pool.has_me() ? me() : pool[me() % pool.size]}; }

/* co_await (emit(home, i) += value) sends the value, and goes on where it is. */
template <class T> detail::Addition<T> emit(const Home<T> &home, uint32_t index)
{
    return {home.place_of(index), uint32_t(uint64_t(home.address_of(index))), T{}};
}

} // namespace flow

template <class... Parameters> struct std::coroutine_traits<flow::Thread, Parameters...> {
    static_assert((std::is_trivially_copyable_v<Parameters> && ...),
                  "a thread is a plain function of plain values: a reference would point into the stack that it left");
    using promise_type = flow::Thread::promise_type;
};
