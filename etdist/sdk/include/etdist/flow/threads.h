/* Runs threads that move. Every hart starts its share of them, and serves whatever arrives. */
#pragma once

#include <etdist/flow/thread.h>
#include <string.h>

namespace flow {

struct Limits {
    uint32_t state_bytes = 256; /* of one thread */
    uint32_t in_flight = 2;     /* threads that one hart has started and that have not ended */
    uint32_t inbox = 8;         /* commands waiting at one hart */
    uint32_t emit_bytes = 64;   /* of one emitted value */
};

class Threads {
    using Handle = std::coroutine_handle<Thread::promise_type>;
    static constexpr uint32_t NONE = -1;
    static constexpr uint64_t SETTLED = 1ULL << 32;

    const Chip &chip;
    uint32_t frame_bytes, in_flight, frames;
    uint32_t locker_bytes, lockers_each, lockers;
    Inbox<detail::Command> inbox;
    /* At a thread's birthplace. It has grown by SETTLED once the thread has ended, and all that it
     * emitted has been consumed. */
    detail::Slots<detail::Counter> accounts;
    detail::Slots<detail::Counter> idle_harts, idle_shires;
    uint64_t runs = 0, births = 0;
    /* Threads whose command awaits room in an inbox, oldest first. The hart goes on serving its own
     * inbox, so the chip's oldest ticket always gets room. */
    uint32_t first_blocked = NONE, last_blocked;

    /* Every live thread has a number, and so a frame, in every shire. Through the address of
     * "this shire" it looks the same in all of them, and pointers into it survive a move. */
    uint32_t offset_of(uint32_t thread) const { return frames + thread * frame_bytes; }
    Handle handle_of(uint32_t thread) const { return Handle::from_address(et_shire_l2scp_local(offset_of(thread))); }
    detail::Counter *account_of(uint32_t thread) const { return accounts.at(thread / in_flight, thread % in_flight); }

    /* Room for a parcel, beside each slot of an inbox. */
    void *locker_of(Inbox<detail::Command>::Ticket ticket) const
    {
        uint32_t locker = ticket.to % HARTS_PER_SHIRE * lockers_each + ticket.number % lockers_each;
        return detail::in_scratchpad<void>(ticket.to / HARTS_PER_SHIRE, lockers + locker * locker_bytes);
    }

    /* A hart uses its thread numbers in turn. */
    uint32_t number_of(uint64_t birth) const { return me() * in_flight + birth % in_flight; }
    detail::Condition number_is_free(uint64_t birth) const { return {account_of(number_of(birth)), birth / in_flight * SETTLED}; }

    template <class Start> void launch(uint32_t thread, Start start)
    {
        detail::cradle.frame = memset(handle_of(thread).address(), 0, frame_bytes);
        detail::cradle.room = frame_bytes;
        Thread::promise_type &promise = start().handle.promise();
        promise.command.thread = thread, promise.emits = 0, promise.bytes = detail::cradle.needed;
    }

    /* The thread must not be touched after this. */
    void send_away(uint32_t thread)
    {
        using Word [[gnu::may_alias]] = uint64_t;
        const Word *frame = static_cast<Word *>(handle_of(thread).address());
        Thread::promise_type promise = handle_of(thread).promise();
        if (uint32_t shire = promise.ticket.to / HARTS_PER_SHIRE; shire != my_shire()) {
            Word *there = detail::in_scratchpad<Word>(shire, offset_of(thread));
            for (uint32_t word = 0; word * sizeof(Word) < promise.bytes; word++)
                there[word] = frame[word];
            detail::hand_over(there, promise.bytes);
        }
        detail::hand_over(frame, frame_bytes);
        inbox.fill(promise.command, promise.ticket);
    }

    /* Runs it to its next breakpoint, or its end. */
    void resume(uint32_t thread)
    {
        Handle handle = handle_of(thread);
        Thread::promise_type &promise = handle.promise();
        handle.resume();
        if (handle.done()) {
            uint64_t emits = promise.emits;
            detail::hand_over(handle.address(), frame_bytes);
            account_of(thread)->post(SETTLED - emits);
        } else {
            promise.ticket = inbox.claim(promise.ticket.to);
            promise.next_blocked = NONE;
            (first_blocked == NONE ? first_blocked : handle_of(last_blocked).promise().next_blocked) = thread;
            last_blocked = thread;
        }
    }

    void send_first_blocked()
    {
        uint32_t thread = first_blocked;
        Thread::promise_type &promise = handle_of(thread).promise();
        first_blocked = promise.next_blocked;
        if (!promise.command.apply)
            return send_away(thread);
        promise.emits++;
        if (promise.has_parcel) {
            auto parcel = reinterpret_cast<const detail::Parcel *>(promise.command.operand);
            void *locker = locker_of(promise.ticket);
            parcel->send(parcel, locker);
            promise.command.operand = uint64_t(locker);
        }
        inbox.fill(promise.command, promise.ticket);
        resume(thread);
    }

    void receive()
    {
        detail::Command command;
        inbox.wait([&](const detail::Command &oldest) {
            command = oldest;
            if (command.apply)
                command.apply(reinterpret_cast<void *>(uint64_t{command.item}), command.operand);
        });
        if (!command.apply)
            return resume(command.thread);
        account_of(command.thread)->post(1);
    }

    void serve_until(detail::Condition goal)
    {
        for (;;) {
            detail::Condition mail = inbox.mail(), room{mail.counter, UINT64_MAX};
            if (first_blocked != NONE)
                room = inbox.room_for(handle_of(first_blocked).promise().ticket);
            switch (detail::await_any(room, mail, goal)) {
            case 0: send_first_blocked(); break;
            case 1: receive(); break;
            default: return;
            }
        }
    }

public:
    explicit Threads(Chip &chip, Limits limits = {})
        : chip(chip), frame_bytes(detail::whole_lines(limits.state_bytes)), in_flight(limits.in_flight),
          frames(chip.allocate(uint64_t{frame_bytes} * in_flight * hart_count())),
          locker_bytes(detail::whole_lines(limits.emit_bytes)), lockers_each(limits.inbox),
          lockers(chip.allocate(uint64_t{locker_bytes} * lockers_each * HARTS_PER_SHIRE)), inbox(chip, limits.inbox),
          accounts(chip, Per::hart, in_flight), idle_harts(chip, Per::shire), idle_shires(chip, Per::shire)
    {
        detail::require(in_flight, "flow: in_flight must be at least 1\n");
    }

    /* Every hart calls it. `start(i)` gives the thread for each i below `count`. It returns when
     * all have ended, and everything that they sent has been consumed. */
    template <class Start> void run(uint32_t count, Start start)
    {
        chip.barrier();
        detail::emit_room = locker_bytes;
        for (uint64_t index = me(); index < count; index += hart_count()) {
            serve_until(number_is_free(births));
            uint32_t thread = number_of(births++);
            launch(thread, [&]() -> Thread { return start(uint32_t(index)); });
            if (index == 0)
                et_printf("flow: a thread's state is %u of %u bytes\n", detail::cradle.needed, frame_bytes);
            resume(thread);
        }
        for (uint32_t later = 0; later < in_flight; later++)
            serve_until(number_is_free(births + later));
        if (idle_harts.at(me())->add(1) + 1 == ++runs * HARTS_PER_SHIRE)
            idle_shires.post(all_harts());
        serve_until({idle_shires.at(me()), runs * shire_count()});
    }
};

} // namespace flow
