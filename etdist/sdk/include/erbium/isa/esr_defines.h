/* Addresses of system registers, which are those of the ET-SoC-1. */
#pragma once

#include <etsoc/isa/esr_defines.h>
