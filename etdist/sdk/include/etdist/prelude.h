/* Every file gets this before its own text. */

/* In ET kernels, __clang__ and __llvm__ select the constraints and builtins of the vendor's fork of
 * clang. Their branches for gcc are the ones that this compiler takes. */
#undef __clang__
#undef __llvm__
