/* Fences and waits. */
#pragma once

#include <etdist/erbium.h>
