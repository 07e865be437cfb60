/* Marks regions of a C++ kernel in the trace. A region has a number or a name. */
#pragma once

#include "CommonCode.h"

ETDIST_INLINE void etTraceUserProfileEvent(uint16_t number, bool start, const char *function, uint32_t line)
{
    et_trace_user_profile_event(number, start, function, line, nullptr);
}

ETDIST_INLINE void etTraceUserProfileEvent(const char *name, bool start, const char *function, uint32_t line)
{
    et_trace_user_profile_event(0, start, function, line, name);
}

namespace etdist {

template <typename Action> struct AtScopeExit {
    Action action;
    ETDIST_TRANSPARENT ~AtScopeExit() { action(); }
};
template <typename Action> AtScopeExit(Action) -> AtScopeExit<Action>;

ETDIST_INLINE void print_duration(const char *name, const char *function, unsigned line, uint64_t cycles)
{
    uint64_t ns = cyclesToNs(cycles);
    if (get_relative_thread_id() == 0)
        et_printf("[%s:%u] region %s took %lu cycles (%lu.%03lu us)", function, line, name, cycles,
                  ns / 1000, ns % 1000);
}

} // namespace etdist

#define ETDIST_JOIN(left, right) left##right
#define ETDIST_AT_SCOPE_EXIT(line) etdist::AtScopeExit ETDIST_JOIN(etdist_scope_, line)

#define USER_PROFILE_EVENT_START(region) etTraceUserProfileEvent(region, true, __func__, __LINE__)
#define USER_PROFILE_EVENT_END(region) etTraceUserProfileEvent(region, false, __func__, __LINE__)

#define SCOPED_USER_PROFILE_EVENT(region)                                     \
    USER_PROFILE_EVENT_START(region);                                         \
    ETDIST_AT_SCOPE_EXIT(__LINE__){[id = (region), function = +__func__] {    \
        etTraceUserProfileEvent(id, false, function, __LINE__);               \
    }}

/* Thread 0 prints how long the rest of the scope took. */
#define SCOPED_TIMED_REGION(name)                                                                  \
    ETDIST_AT_SCOPE_EXIT(__LINE__){[label = (name), function = +__func__, start = et_get_timestamp()] { \
        etdist::print_duration(label, function, __LINE__, et_get_delta_timestamp(start));          \
    }}
