/* One segment, because the vendor's loader places segments by file offset. */
OUTPUT_ARCH(riscv)
ENTRY(_start)

PHDRS {
  image PT_LOAD FLAGS(7);
  thread_locals PT_TLS;
}

SECTIONS {
  . = BASE_ADDRESS;
  .text : { KEEP(*(.text.init)) *(.text .text.*) } :image

  .rodata : ALIGN(64) { *(.rodata .rodata.* .srodata .srodata.*) }
  .init_array : ALIGN(8) {
    PROVIDE(__init_array_start = .);
    KEEP(*(SORT_BY_INIT_PRIORITY(.init_array.*)))
    KEEP(*(.init_array))
    PROVIDE(__init_array_end = .);
  }

  .tdata : ALIGN(64) { __tdata_start = .; *(.tdata .tdata.*) __tdata_end = .; } :image :thread_locals
  .tbss : { *(.tbss .tbss.*) __tbss_end = .; } :image :thread_locals
  /* A linker gives .tbss no room, but the vendor's loader loads this segment too, and zeroes it. */
  . = __tbss_end;

  /* Writable data starts on its own line: a write-back covers all 64 bytes. */
  persistentData : ALIGN(64) { *(persistentData) } :image
  .data : ALIGN(64) {
    _data_start = .;
    PROVIDE(__global_pointer$ = . + 0x800);
    *(.sdata .sdata.* .data .data.* .got)
    _data_end = .;
  } :image
  .bss : ALIGN(64) {
    _bss_start = .;
    *(.sbss .sbss.* .bss .bss.* COMMON)
    . = ALIGN(64);
    _bss_end = .;
  } :image
  /* Where entryPoint.h keeps the first state of .data, to restore it at each launch. */
  .data_copy (NOLOAD) : {
    _data_ro_copy_start = .;
    . += DEFINED(etdist_entry_points) ? SIZEOF(.data) : 0;
  } :image
  _end = .;

  /DISCARD/ : { *(.eh_frame .note.* .riscv.attributes) }
}
