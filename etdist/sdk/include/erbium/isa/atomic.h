/* Atomics, which are those of the ET-SoC-1. */
#pragma once

#include <etsoc/isa/atomic.h>
