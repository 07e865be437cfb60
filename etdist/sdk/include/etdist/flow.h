/* Dataflow for C++20 kernels: circular buffers, and threads that emit, wait and move. */
#pragma once

#include <coroutine>
#include <platform.h>
#include <string.h>
#include <type_traits>

/* As ETDIST_TRANSPARENT: a fault, race or hang in the library is reported at the kernel's line. */
#pragma clang attribute push(__attribute__((always_inline)), apply_to = function)
#pragma clang attribute(__attribute__((nodebug)), apply_to = hasType(functionType))
#include <etdist/flow/circular_buffer.h>
#include <etdist/flow/collectives.h>
#include <etdist/flow/semaphore.h>
#include <etdist/flow/threads.h>
#pragma clang attribute pop
