#include "runtime/diag/symbol.h"

#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* NULL in a C program. */
extern char *__cxa_demangle(const char *name, char *buffer, size_t *size, int *status)
    __attribute__((weak, visibility("default")));

struct search {
    uintptr_t address;
    struct cp_symbol *symbol;
};

struct file {
    const char *bytes;
    size_t size;
};

/* NULL unless the file holds all of it. */
static const void *part(struct file file, size_t offset, size_t size) {
    return offset <= file.size && size <= file.size - offset ? file.bytes + offset : NULL;
}

static void search_table(struct file file, const ElfW(Shdr) * table, const ElfW(Shdr) * strings,
                         struct cp_symbol *symbol) {
    const ElfW(Sym) *entries = part(file, table->sh_offset, table->sh_size);
    const char *names = part(file, strings->sh_offset, strings->sh_size);
    for (size_t i = 0; entries && names && i < table->sh_size / sizeof *entries; i++) {
        const ElfW(Sym) *entry = &entries[i];
        if (symbol->offset - entry->st_value >= entry->st_size ||
            ELF32_ST_TYPE(entry->st_info) != STT_FUNC || entry->st_name >= strings->sh_size)
            continue;
        const char *name = names + entry->st_name;
        size_t length = strnlen(name, strings->sh_size - entry->st_name);
        if (!symbol->function[0] ||
            length < strlen(symbol->function)) /* of aliases, the plainest */
            (void)snprintf(symbol->function, sizeof symbol->function, "%.*s", (int)length, name);
    }
}

/* An upgrade may have put another file at the path: its segments or its build id then differ. */
static bool is_loaded(struct file file, const ElfW(Ehdr) * header,
                      const struct dl_phdr_info *loaded) {
    size_t size = loaded->dlpi_phnum * sizeof *loaded->dlpi_phdr;
    const void *segments = part(file, header->e_phoff, size);
    bool same = segments && memcmp(segments, loaded->dlpi_phdr, size) == 0;
    for (int i = 0; same && i < loaded->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &loaded->dlpi_phdr[i];
        const void *note = part(file, segment->p_offset, segment->p_filesz);
        const void *loaded_note = (const void *)(loaded->dlpi_addr + segment->p_vaddr);
        if (segment->p_type == PT_NOTE)
            same = note && memcmp(note, loaded_note, segment->p_filesz) == 0;
    }
    return same;
}

static void search_file(struct file file, const struct dl_phdr_info *loaded,
                        struct cp_symbol *symbol) {
    const ElfW(Ehdr) *header = part(file, 0, sizeof *header);
    if (!header || !is_loaded(file, header, loaded))
        return;
    const ElfW(Shdr) *sections = part(file, header->e_shoff, header->e_shnum * sizeof *sections);
    for (int i = 0; sections && i < header->e_shnum; i++)
        if ((sections[i].sh_type == SHT_SYMTAB || sections[i].sh_type == SHT_DYNSYM) &&
            sections[i].sh_link < header->e_shnum)
            search_table(file, &sections[i], &sections[sections[i].sh_link], symbol);
}

static void search_path(const char *path, const struct dl_phdr_info *loaded,
                        struct cp_symbol *symbol) {
    int fd = (int)syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return;
    size_t size = (size_t)lseek(fd, 0, SEEK_END);
    void *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    (void)syscall(SYS_close, fd);
    if (bytes == MAP_FAILED)
        return;
    search_file((struct file){bytes, size}, loaded, symbol);
    (void)munmap(bytes, size);
}

static int search_object(struct dl_phdr_info *loaded, size_t size, void *arg) {
    (void)size;
    const struct search *search = arg;
    struct cp_symbol *symbol = search->symbol;
    uintptr_t offset = search->address - loaded->dlpi_addr;
    for (int i = 0; i < loaded->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &loaded->dlpi_phdr[i];
        if (segment->p_type != PT_LOAD || offset - segment->p_vaddr >= segment->p_memsz)
            continue;
        bool program = !loaded->dlpi_name[0];
        symbol->offset = offset;
        (void)snprintf(symbol->file, sizeof symbol->file, "%s",
                       program ? program_invocation_short_name : basename(loaded->dlpi_name));
        search_path(program ? "/proc/self/exe" : loaded->dlpi_name, loaded, symbol);
        if (program && !symbol->function[0]) /* that link goes when the main thread exits */
            search_path("/proc/thread-self/exe", loaded, symbol);
        return 1;
    }
    return 0;
}

void cp_symbol_find(uintptr_t address, struct cp_symbol *symbol) {
    *symbol = (struct cp_symbol){.offset = address};
    dl_iterate_phdr(search_object, &(struct search){address, symbol});
}

void cp_symbol_demangle(struct cp_symbol *symbol) {
    if (!__cxa_demangle || strncmp(symbol->function, "_Z", 2) != 0)
        return;
    int status;
    char *name = __cxa_demangle(symbol->function, NULL, NULL, &status);
    if (name)
        (void)snprintf(symbol->function, sizeof symbol->function, "%s", name);
    free(name);
}
