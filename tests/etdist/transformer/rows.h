/* Each row goes to one hart. Rows are whole cache lines, so no two harts write to one line. */
#pragma once

#include <math.h>
#include <platform.h>
#include <stdbool.h>

#define FOR_EACH_ROW(row, count, env)                                             \
    for (uint32_t row = get_relative_thread_id((env)->shire_mask); row < (count); \
         row += 64 * __builtin_popcountll((env)->shire_mask))

typedef const kernel_environment_t environment;

struct shape { uint32_t rows, columns; };
