#pragma once

#include <exception>
#include <string>

namespace queuemgr {

/// An error that has nobody to be thrown to, as `Options::on_report` is given it.
struct Report {
    std::string name;         ///< That of the queue.
    std::string message;      ///< What has happened, with the text of `error`.
    std::exception_ptr error; ///< Null if there is none.
};

} // namespace queuemgr
