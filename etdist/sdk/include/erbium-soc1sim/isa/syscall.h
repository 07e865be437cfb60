/* Ports also know <erbium/isa/syscall.h> by this name. */
#pragma once

#include <erbium/isa/syscall.h>
