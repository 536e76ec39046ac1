# Makes man pages in the folder `out` from the public headers.
#
# A page is a comment that opens with two stars, and the declarations up to the next blank line.
# The comment's first line is the summary. The page takes its first function's name, and the other
# functions link to it. The comment that has no functions is copool(7).

function escape(text) {
    gsub(/\\/, "\\e", text)
    gsub(/-/, "\\-", text)
    return text ~ /^[.']/ ? "\\&" text : text
}

function heading(file, name, section, line) {
    printf ".TH %s %d \"\" \"copool %s\"\n.nh\n.ad l\n", name, section, version > file
    printf ".SH NAME\n%s\n", line > file
}

function finish(    file, link, list, i) {
    if (!count) {
        overview = body
        overview_summary = escape(summary)
    } else {
        file = out "/" names[1] ".3"
        for (i = 1; i <= count; i++)
            list = list (i > 1 ? ", " : "") names[i]
        heading(file, names[1], 3, list " \\- " escape(summary))
        printf ".SH SYNOPSIS\n.nf\n#include <copool.h>\n.PP\n%s.fi\n", synopsis > file
        printf ".SH DESCRIPTION\n%s.SH SEE ALSO\n.BR copool (7)\n", body > file
        close(file)
        for (i = 2; i <= count; i++) {
            link = out "/" names[i] ".3"
            print ".so man3/" names[1] ".3" > link
            close(link)
        }
        calls = calls ".TP\n.BR " names[1] " (3)\n" escape(summary) "\n"
    }
    state = ""
}

/^\/\*\* / {
    summary = substr($0, 5)
    body = synopsis = ""
    count = 0
    state = "comment"
    next
}

state == "comment" {
    text = substr($0, 4)
    if (sub(/ ?\*\/$/, "", text))
        state = "code"
    if (text != "")
        body = body escape(text) "\n"
    else if (body != "")
        body = body ".PP\n"
    next
}

state == "code" && /^$/ {
    finish()
}

state == "code" && !/^#(if|endif)|stCoRoutineAttr_t\(\)/ {
    sub(/^CO_MUST_CHECK /, "")
    sub(/ __attribute__.*;/, ";")
    synopsis = synopsis escape($0) "\n"
    if (/^[a-z]/ && match($0, /[A-Za-z_]+\(/))
        names[++count] = substr($0, RSTART, RLENGTH - 1)
}

END {
    file = out "/copool.7"
    heading(file, "copool", 7, overview_summary)
    printf ".SH DESCRIPTION\n%s.SH CALLS\n%s", overview, calls > file
}
