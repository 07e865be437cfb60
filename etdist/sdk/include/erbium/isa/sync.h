/* Locks, flags and barriers built on atomics. */
#pragma once

/* These call fcc_send with a shire. */
#pragma push_macro("fcc_send")
#undef fcc_send
#include <etsoc/isa/sync.h>
#pragma pop_macro("fcc_send")

#include <erbium/isa/fcc.h>
#include <erbium/isa/hart.h>
