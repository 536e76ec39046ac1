/* Tells the sanitizers and valgrind about stacks, switches and handoffs. Empty in other builds. */
#ifndef CP_RUNTIME_ANNOTATE_H
#define CP_RUNTIME_ANNOTATE_H

#define CP_ANNOTATION_FIELDS

#endif
