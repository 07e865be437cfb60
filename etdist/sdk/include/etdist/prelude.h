/* Every file gets this before its own text. */

/* In ET kernels, __clang__ selects the constraints and builtins of the vendor's fork of clang.
 * Their branches for gcc are the ones that this compiler takes. */
#undef __clang__
