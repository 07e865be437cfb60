/* The memory that erbium.ld leaves free after the stacks. */
#pragma once

#include <etdist/erbium.h>

typedef struct { void *start, *end; } heap_region_t;

/* The last region is two null pointers. */
ETDIST_EXTERN const heap_region_t __heap_regions[];

#define heap_region_size(region) ((size_t)((char *)(region)->end - (char *)(region)->start))
