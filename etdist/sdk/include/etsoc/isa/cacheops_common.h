/* Names and encodings that the two cache-operation headers share. */
#pragma once

#include <etdist/base.h>

enum cop_dest { to_L1, to_L2, to_L3, to_Mem };
enum l1d_mode { l1d_shared, l1d_split, l1d_scp };

#define ETDIST_CACHE_OP(use_tmask, level, more_lines) \
    (ETDIST_FIELD(use_tmask, 1, 63) | ETDIST_FIELD(level, 2, 58) | ETDIST_FIELD(more_lines, 4, 0))
#define ETDIST_SET_AND_WAY(set, way) (ETDIST_FIELD(set, 4, 14) | ETDIST_FIELD(way, 2, 6))
