// Sorts a web server's access log into two CSV files: log_import LOG SERVED FAILED
//
// Workers read the log in chunks and parse those in parallel, and each file is written in the log's order. At
// a bad line both files end with the line before it. Ctrl-C leaves them with whole rows.

#include "log_format.hpp"

#include <queuemgr/pipeline.hpp>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <filesystem>
#include <future>
#include <iostream>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include <unistd.h>

namespace qm = queuemgr;
using namespace std::chrono_literals;

namespace {

// A signal handler may not call the pipeline, so it leaves a note for the main thread.
std::atomic<bool> interrupted = false; // NOLINT(*-avoid-non-const-global-variables)

using File =
    std::unique_ptr<std::FILE, decltype([](std::FILE* file) { static_cast<void>(std::fclose(file)); })>;

File open_file(const std::string& path, const char* mode) {
    File file(std::fopen(path.c_str(), mode));
    if (!file) {
        throw std::system_error(errno, std::generic_category(), "cannot open " + path);
    }
    return file;
}

/// Rows for one of the files; or at a bad line, what is wrong with it.
struct Piece {
    enum class Kind : std::uint8_t { served, failed, error } kind;
    std::string text;
};

std::vector<Piece> pieces_of(const Chunk& chunk) {
    Rows rows = parse(chunk);
    std::vector<Piece> pieces;
    pieces.push_back({Piece::Kind::served, std::move(rows.served)});
    pieces.push_back({Piece::Kind::failed, std::move(rows.failed)});
    if (!rows.error.empty()) {
        pieces.push_back({Piece::Kind::error, std::move(rows.error)});
    }
    return pieces;
}

/// An error has its own place in the order, so the rows before it are written, and none after it.
Piece::Kind destination(const Piece& piece) {
    return piece.kind != Piece::Kind::error ? piece.kind : throw std::runtime_error(piece.text);
}

class CsvWriter {
public:
    explicit CsvWriter(std::string path) : path_(std::move(path)), file_(open_file(path_, "wb")) {
        write(csv_header);
    }

    void operator()(const Piece& piece) const { write(piece.text); }

private:
    void write(const std::string& text) const {
        if (std::fwrite(text.data(), 1, text.size(), file_.get()) != text.size() ||
            std::fflush(file_.get()) != 0) {
            throw std::system_error(errno, std::generic_category(), "cannot write " + path_);
        }
    }

    std::string path_;
    File file_;
};

/// Returns false if it was interrupted.
bool import_log(const std::string& log_path, const std::string& served_path, const std::string& failed_path) {
    const File log = open_file(log_path, "rb");
    ChunkReader reader(log.get());
    std::atomic<std::size_t> lines = 0;

    // The window bounds the chunks in flight, and the sinks' capacities their rows.
    const qm::Options few{.capacity = 4};
    qm::Pipeline<Chunk> pipeline({.name = "import", .ordered = true, .window = 32, .stop_on_failure = true},
                                 qm::flat_stage(pieces_of, few),
                                 qm::route(destination, few, qm::stage(CsvWriter(served_path), few),
                                           qm::stage(CsvWriter(failed_path), few)));
    std::future<void> done = std::async(std::launch::async, [&] {
        pipeline.send_from([&] {
            std::optional<Chunk> chunk = reader.next();
            lines = chunk ? chunk->first_line : lines.load();
            return chunk;
        });
    });

    const bool shows_progress = isatty(STDERR_FILENO) != 0;
    while (done.wait_for(20ms) != std::future_status::ready) {
        if (interrupted) {
            pipeline.cancel();
        } else if (shows_progress) {
            std::cerr << "line " << lines << '\r';
        }
    }
    std::cerr << (shows_progress ? "\33[K" : "");
    pipeline.wait(); // A bad line comes before any error of the reader's.
    try {
        done.get();
    } catch (const qm::Closed&) {
        return false;
    }
    return true;
}

void refuse_same_file(const std::string& first, const std::string& second) {
    namespace fs = std::filesystem;
    std::error_code missing;
    if (fs::is_character_file(first, missing)) {
        return;
    }
    if (fs::equivalent(first, second, missing) ||
        fs::absolute(first).lexically_normal() == fs::absolute(second).lexically_normal()) {
        throw std::invalid_argument(first + " and " + second + " are the same file");
    }
}

} // namespace

int main(int argc, char** argv) try {
    const std::vector<std::string> paths(argv + 1, argv + argc);
    if (paths.size() != 3) {
        throw std::invalid_argument("usage: log_import LOG SERVED FAILED");
    }
    refuse_same_file(paths[0], paths[1]);
    refuse_same_file(paths[0], paths[2]);
    refuse_same_file(paths[1], paths[2]);
    // A second Ctrl-C ends the program at once, as when its input is a pipe that has stalled.
    static_cast<void>(std::signal(SIGINT, [](int number) {
        interrupted = true;
        static_cast<void>(std::signal(number, SIG_DFL));
    }));
    if (!import_log(paths[0], paths[1], paths[2])) {
        std::cerr << "log_import: interrupted\n";
        return 128 + SIGINT;
    }
} catch (const std::exception& error) {
    std::cerr << "log_import: " << error.what() << '\n';
    return 1;
}
