#pragma once

// A web server's access log in, and CSV out. Nothing here knows of threads.

#include <cstddef>
#include <cstdio>
#include <optional>
#include <string>

/// Whole lines of the log.
struct Chunk {
    std::size_t first_line; ///< Counted from 1.
    std::string text;
};

/// The CSV rows of one chunk, up to its first bad line.
struct Rows {
    std::string served;
    std::string failed; ///< Those with a status of 400 or more.
    std::string error;  ///< What is wrong with that line; empty if there is none.
};

inline constexpr const char* csv_header = "host,time,request,status,bytes\n";

/// Cuts a file into chunks. Lines may end in LF, CR LF or CR.
class ChunkReader {
public:
    explicit ChunkReader(std::FILE* file) : file_(file) {}

    /// Empty at the end of the file. Throws if it cannot read, or if a line is too long to be a log's.
    [[nodiscard]] std::optional<Chunk> next();

private:
    std::FILE* file_;
    std::string rest_; ///< The start of a line that the last chunk did not finish.
    std::size_t next_line_ = 1;
};

/// Takes lines in the Common Log Format, and ignores what follows that, as in the combined format. It skips
/// empty lines and those that start with `#`.
[[nodiscard]] Rows parse(const Chunk& chunk);
