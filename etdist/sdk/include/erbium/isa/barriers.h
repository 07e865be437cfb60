/* shire_barrier, with what it is made of. */
#pragma once

#include <erbium/isa/fcc.h>
#include <erbium/isa/flb.h>
#include <erbium/isa/hart.h>
