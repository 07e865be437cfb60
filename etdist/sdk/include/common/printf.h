/* The vendor's path for printf, sprintf and snprintf. */
#pragma once

#include <stdarg.h>
#include <stdio.h>
