/* An Erbium kernel: code and data, a stack for each hart, and a heap up to the end of its memory.
   Change the sizes with -Wl,--defsym=NAME=VALUE. */
OUTPUT_ARCH(riscv)
ENTRY(_boot)

PROVIDE(region0_base = 0x8005801000);
PROVIDE(region0_size = 16M);
PROVIDE(MMODE_RESERVED_SIZE = 4K);
PROVIDE(NUM_HARTS = 16);
PROVIDE(STACK_SIZE = 1K);

/* One segment, because the vendor's loader places segments by file offset. */
PHDRS { image PT_LOAD FLAGS(7); }

SECTIONS {
  . = region0_base + MMODE_RESERVED_SIZE;
  .text : { __code_start = .; *(.text.init) *(.text .text.*) __code_end = .; } :image
  .rodata : { *(.rodata .rodata.* .srodata .srodata.*) }
  .init_array : { KEEP(*(SORT_BY_INIT_PRIORITY(.init_array.*))) KEEP(*(.init_array)) }
  .data : ALIGN(64) {
    __data_start = .;
    __global_pointer$ = . + 0x800;
    *(.sdata .sdata.* .data .data.* .got)
    __data_end = .;
  }
  .bss : ALIGN(8) { __bss_start = .; *(.sbss .sbss.* .bss .bss.* COMMON) . = ALIGN(8); __bss_end = .; }
  .stack (NOLOAD) : ALIGN(4K) { __stack_start = .; . += NUM_HARTS * STACK_SIZE; __stack_base = .; }
  .heap0 (NOLOAD) : ALIGN(16) {
    heap0_start = .;
    . += MAX(region0_base + region0_size, ABSOLUTE(.)) - ABSOLUTE(.);
    heap0_end = .;
  }
  heap0_size = heap0_end - heap0_start;

  /DISCARD/ : { *(.eh_frame .note.* .riscv.attributes) }
}

ASSERT(heap0_end <= region0_base + region0_size, "the kernel and its stacks need more than region0_size")
