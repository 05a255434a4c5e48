#include "log_format.hpp"

#include <algorithm>
#include <cerrno>
#include <stdexcept>
#include <string_view>
#include <system_error>
#include <utility>

namespace {

constexpr std::size_t chunk_size = std::size_t{128} * 1024;

/// Makes each line end in LF alone.
void unify_line_ends(std::string& text) {
    const std::size_t first = text.find('\r');
    if (first == std::string::npos) {
        return;
    }
    std::size_t kept = first;
    for (std::size_t at = first; at < text.size(); ++at) {
        if (text[at] != '\r' || text[at + 1] != '\n') {
            text[kept++] = text[at] == '\r' ? '\n' : text[at];
        }
    }
    text.resize(kept);
}

/// Takes the fields of one line from its front. It throws `std::invalid_argument` if one is missing.
class Fields {
public:
    explicit Fields(std::string_view line) : rest_(line) {}

    std::string_view word(const char* name) {
        skip_blanks();
        const auto length = static_cast<std::size_t>(std::ranges::find_if(rest_, is_blank) - rest_.begin());
        return length > 0 ? take(length) : refuse(name);
    }

    std::string_view number(const char* name) {
        const std::string_view text = word(name);
        return text == "-" ||
                       std::ranges::all_of(text, [](char digit) { return digit >= '0' && digit <= '9'; })
                   ? text
                   : refuse(name);
    }

    /// Inside, a backslash escapes the next character.
    std::string_view between(char open, char close, const char* name) {
        skip_blanks();
        std::size_t end = 1;
        while (end < rest_.size() && rest_[end] != close) {
            end += rest_[end] == '\\' ? 2U : 1U;
        }
        return rest_.starts_with(open) && end < rest_.size() ? take(end + 1).substr(1, end - 1)
                                                             : refuse(name);
    }

    [[noreturn]] static std::string_view refuse(const char* name) {
        throw std::invalid_argument(std::string("expected ") + name);
    }

    static bool is_blank(char letter) { return letter == ' ' || letter == '\t'; }

private:
    void skip_blanks() {
        while (!rest_.empty() && is_blank(rest_.front())) {
            rest_.remove_prefix(1);
        }
    }

    std::string_view take(std::size_t length) {
        return std::exchange(rest_, rest_.substr(length)).substr(0, length);
    }

    std::string_view rest_;
};

/// As RFC 4180 quotes it. The text is a stranger's, so a spreadsheet must not take it for a formula.
void append_text(std::string& row, std::string_view text) {
    row += text.size() > 1 && std::string_view("=+-@\t").find(text.front()) != std::string_view::npos ? "\"'"
                                                                                                      : "\"";
    for (std::size_t quote = text.find('"'); quote != std::string_view::npos; quote = text.find('"')) {
        (row += text.substr(0, quote + 1)) += '"';
        text.remove_prefix(quote + 1);
    }
    (row += text) += "\",";
}

void parse_line(std::string_view line, Rows& rows) {
    Fields fields(line);
    const std::string_view host = fields.word("a host");
    fields.word("an identity");
    fields.word("a user");
    const std::string_view time = fields.between('[', ']', "a time in brackets");
    const std::string_view request = fields.between('"', '"', "a request in quotes");
    const std::string_view status = fields.number("a status of three digits");
    if (status.size() != 3) {
        Fields::refuse("a status of three digits");
    }
    const std::string_view bytes = fields.number("a number of bytes");

    std::string& out = status < "400" ? rows.served : rows.failed;
    append_text(out, host);
    append_text(out, time);
    append_text(out, request);
    (((out += status) += ',') += bytes == "-" ? "0" : bytes) += '\n';
}

} // namespace

std::optional<Chunk> ChunkReader::next() {
    Chunk chunk{next_line_, std::exchange(rest_, {})};
    std::string& text = chunk.text;
    const std::size_t kept = text.size();
    text.resize(kept + chunk_size);
    text.resize(kept + std::fread(&text[kept], 1, chunk_size, file_));
    if (std::ferror(file_) != 0) {
        throw std::system_error(errno, std::generic_category(), "cannot read");
    }
    if (text.size() == kept + chunk_size) {
        // A CR at the very end may be half of a line's end.
        const std::size_t last_end = text.find_last_of("\r\n", text.size() - 2);
        if (last_end == std::string::npos) {
            throw std::runtime_error("line " + std::to_string(next_line_) + ": it is longer than 128 KiB");
        }
        const std::size_t length = last_end + (text.compare(last_end, 2, "\r\n") == 0 ? 2 : 1);
        rest_ = text.substr(length);
        text.resize(length);
    }
    if (next_line_ == 1 && (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF"))) {
        throw std::runtime_error("the log is in UTF-16; save it as UTF-8");
    }
    if (const std::string_view mark = "\xEF\xBB\xBF"; next_line_ == 1 && text.starts_with(mark)) {
        text.erase(0, mark.size());
    }
    unify_line_ends(text);
    for (std::size_t end = text.find('\n'); end != std::string::npos; end = text.find('\n', end + 1)) {
        ++next_line_;
    }
    return text.empty() ? std::nullopt : std::optional(std::move(chunk));
}

Rows parse(const Chunk& chunk) {
    Rows rows;
    rows.served.reserve(chunk.text.size());
    std::size_t number = chunk.first_line;
    try {
        for (std::string_view rest = chunk.text; !rest.empty(); ++number) {
            const std::string_view line = rest.substr(0, rest.find('\n'));
            rest.remove_prefix(std::min(rest.size(), line.size() + 1));
            if (!line.starts_with('#') && !std::ranges::all_of(line, Fields::is_blank)) {
                parse_line(line, rows);
            }
        }
    } catch (const std::invalid_argument& error) {
        rows.error = "line " + std::to_string(number) + ": " + error.what();
    }
    return rows;
}
