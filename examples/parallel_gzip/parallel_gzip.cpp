// Compresses standard input to standard output on all CPUs: parallel_gzip [LEVEL [THREADS]]
//
// The workers read, compress and write. The pipeline keeps the blocks in order, and keeps only a few in
// flight, so memory does not grow with the input.

#include <queuemgr/pipeline.hpp>
#include <queuemgr/scheduler.hpp>

#include <zlib.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <cstddef>
#include <cstdio>
#include <exception>
#include <iostream>
#include <mutex>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <system_error>
#include <vector>

namespace qm = queuemgr;

namespace {

using Bytes = std::vector<unsigned char>;

constexpr std::size_t block_size = std::size_t{128} * 1024;
constexpr std::size_t longest_history = std::size_t{32} * 1024; // How far back deflate can refer.

/// A piece of the input, after the bytes that came before it. With those, it compresses as well as in place.
struct Block {
    Bytes bytes;
    std::size_t history = 0;
    Bytes packed;
    uLong checksum = 0;

    [[nodiscard]] std::span<unsigned char> data() { return std::span(bytes).subspan(history); }
};

/// Standard input, one block at a time.
class Input {
public:
    std::optional<Block> read() {
        Block block = spare();
        block.history = history_.size();
        block.bytes.resize(block.history + block_size);
        std::ranges::copy(history_, block.bytes.begin());

        const std::size_t count = std::fread(block.data().data(), 1, block_size, stdin);
        if (std::ferror(stdin) != 0) {
            throw std::system_error(errno, std::generic_category(), "cannot read");
        }
        block.bytes.resize(block.history + count);
        const auto tail = std::span(block.bytes).last(std::min(block.bytes.size(), longest_history));
        history_.assign(tail.begin(), tail.end());
        return count > 0 ? std::optional(std::move(block)) : std::nullopt;
    }

    /// Reusing a block's memory spares the system from mapping fresh pages for each. Any thread may call it.
    void recycle(Block block) {
        const std::lock_guard lock(mutex_);
        spares_.push_back(std::move(block));
    }

private:
    Block spare() {
        const std::lock_guard lock(mutex_);
        if (spares_.empty()) {
            return {};
        }
        Block block = std::move(spares_.back());
        spares_.pop_back();
        return block;
    }

    Bytes history_;
    std::mutex mutex_;
    std::vector<Block> spares_; ///< Under `mutex_`.
};

/// A worker's compressor, which is costly to set up.
class Deflater {
public:
    explicit Deflater(int level) {
        constexpr int memory_level = 8;
        check(deflateInit2(&stream_, level, Z_DEFLATED, -MAX_WBITS, memory_level, Z_DEFAULT_STRATEGY));
    }
    Deflater(const Deflater&) = delete;
    Deflater& operator=(const Deflater&) = delete;
    ~Deflater() { deflateEnd(&stream_); }

    /// The output ends on a byte boundary, so the blocks can be joined into one stream.
    Block pack(Block&& block) {
        const std::span<unsigned char> data = block.data();
        const auto size = static_cast<uInt>(data.size());
        constexpr std::size_t flush_marker = 16;
        check(deflateReset(&stream_));
        check(deflateSetDictionary(&stream_, block.bytes.data(), static_cast<uInt>(block.history)));
        scratch_.resize(deflateBound(&stream_, block_size) + flush_marker);
        stream_.next_in = data.data();
        stream_.avail_in = size;
        stream_.next_out = scratch_.data();
        stream_.avail_out = static_cast<uInt>(scratch_.size());
        check(deflate(&stream_, Z_SYNC_FLUSH));
        check(stream_.avail_out > 0 ? Z_OK : Z_BUF_ERROR);
        block.packed.assign(scratch_.data(), stream_.next_out);
        block.checksum = crc32(0, data.data(), size);
        return std::move(block);
    }

private:
    static void check(int status) {
        if (status != Z_OK) {
            throw std::runtime_error(std::string("zlib: ") + zError(status));
        }
    }

    z_stream stream_{};
    Bytes scratch_;
};

void write(std::span<const unsigned char> bytes) {
    if (std::fwrite(bytes.data(), 1, bytes.size(), stdout) != bytes.size() || std::fflush(stdout) != 0) {
        throw std::system_error(errno, std::generic_category(), "cannot write");
    }
}

/// The low 32 bits, lowest byte first.
void write_word(uLong word) {
    const auto byte = [word](unsigned index) { return static_cast<unsigned char>(word >> (8 * index)); };
    write(std::array{byte(0), byte(1), byte(2), byte(3)});
}

void compress(int level, int threads) {
    Input input;
    uLong checksum = 0;
    uLong size = 0;
    const auto write_block = [&](Block& block) {
        write(block.packed);
        checksum = crc32_combine(checksum, block.checksum, static_cast<z_off_t>(block.data().size()));
        size += block.data().size();
        input.recycle(std::move(block));
    };
    // `worker_index` is below `max_threads`, and no two running items have the same.
    std::vector<std::optional<Deflater>> deflaters(static_cast<std::size_t>(threads));
    const auto pack = [&](Block&& block, qm::Context<Block>& context) {
        std::optional<Deflater>& deflater = deflaters[context.worker_index()];
        return (deflater ? *deflater : deflater.emplace(level)).pack(std::move(block));
    };
    qm::Pipeline<Block> pipeline(
        {.name = "gzip", .ordered = true, .window = 4 * threads, .stop_on_failure = true},
        qm::stage(pack, {.max_threads = threads}), qm::stage(write_block));

    // RFC 1952: the magic number, deflate, no flags, no time, and an unknown system.
    write(std::array<unsigned char, 10>{0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 255});
    pipeline.send_from([&] { return input.read(); });
    pipeline.wait();
    write(std::array<unsigned char, 2>{3, 0}); // An empty block that is marked as the last.
    write_word(checksum);
    write_word(size);
}

int parse(const std::string& name, const std::string& text, int most) {
    int number = 0;
    const char* const last = text.data() + text.size();
    if (std::from_chars(text.data(), last, number).ptr != last || number < 1 || number > most) {
        throw std::invalid_argument(name + " is '" + text + "', but must be from 1 to " +
                                    std::to_string(most));
    }
    return number;
}

} // namespace

int main(int argc, char** argv) try {
    const std::vector<std::string> arguments(argv + 1, argv + argc);
    if (arguments.size() > 2) {
        throw std::invalid_argument("usage: parallel_gzip [LEVEL [THREADS]] < input > output.gz");
    }
    compress(arguments.empty() ? Z_DEFAULT_COMPRESSION : parse("LEVEL", arguments[0], Z_BEST_COMPRESSION),
             arguments.size() < 2 ? static_cast<int>(qm::Scheduler().max_threads())
                                  : parse("THREADS", arguments[1], 1024));
} catch (const std::exception& error) {
    std::cerr << "parallel_gzip: " << error.what() << '\n';
    return 1;
}
