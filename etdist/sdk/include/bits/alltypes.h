/* The C library's headers all include this. In the vendor's newlib they also define these types,
 * which code that came from newlib uses. */
#include_next <bits/alltypes.h>

#ifndef ETDIST_NEWLIB_TYPES
#define ETDIST_NEWLIB_TYPES
typedef __INT8_TYPE__ __int8_t;
typedef __INT16_TYPE__ __int16_t;
typedef __INT32_TYPE__ __int32_t;
typedef __INT64_TYPE__ __int64_t;
typedef __UINT8_TYPE__ __uint8_t;
typedef __UINT16_TYPE__ __uint16_t;
typedef __UINT32_TYPE__ __uint32_t;
typedef __UINT64_TYPE__ __uint64_t;
#endif
