/* Calls into the firmware. Assembly files may include this too. */
#pragma once

#include <etsoc/isa/syscall.h>
