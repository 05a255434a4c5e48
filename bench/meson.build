# A project of its own, so that it is always optimised and never part of the tests. `run` drives it.
project('queuemgr-bench', 'cpp',
  meson_version: '>= 1.0',
  default_options: ['cpp_std=c++20', 'optimization=2', 'debug=false', 'b_ndebug=true', 'b_staticpic=false',
                    'warning_level=3'],
)

cpp = meson.get_compiler('cpp')
add_project_arguments('-Wconversion', '-Wshadow', language: 'cpp')

prefix = get_option('peers')
search = ['-isystem/usr/include/concurrentqueue']
library_dirs = []
link_args = []
if prefix != ''
  search += '-isystem' + prefix / 'include'
  library_dirs += prefix / 'lib'
  # The prefix's libraries need its libstdc++, which is newer than the system's.
  link_args += ['-L' + prefix / 'lib', '-Wl,-rpath,' + prefix / 'lib']
endif
common = declare_dependency(compile_args: search, link_args: link_args, dependencies: dependency('threads'))

# Source file: header, libraries, flags.
peer_table = {
  'moodycamel': ['blockingconcurrentqueue.h', [], []],
  'tbb': ['oneapi/tbb/task_arena.h', ['tbb'], []],
  'taskflow': ['taskflow/core/task_group.hpp', [], []],
  'folly': ['folly/MPMCQueue.h', ['folly', 'glog', 'gflags', 'fmt'], ['-DGLOG_USE_GLOG_EXPORT']],
  'asio': ['boost/asio/thread_pool.hpp', [], []],
  'libuv': ['uv.h', ['uv'], []],
}
peer_sources = ['peers/textbook.cpp']
peer_dependencies = [common]
missing = []
foreach name, needs : peer_table
  if cpp.has_header(needs[0], args: search)
    peer_sources += 'peers' / name + '.cpp'
    peer_dependencies += declare_dependency(compile_args: needs[2] + ['-DBENCH_HAS_' + name.to_upper()])
    foreach library : needs[1]
      peer_dependencies += cpp.find_library(library, dirs: library_dirs)
    endforeach
  else
    missing += name
  endif
endforeach

# Neither of these includes queuemgr, so a change to the library leaves them alone.
peers = static_library('peers', peer_sources, dependencies: peer_dependencies)
harness = static_library('harness',
  'harness/contest.cpp', 'harness/line_transfer.cpp', 'harness/main.cpp', 'harness/measure.cpp',
  'harness/registry.cpp', 'harness/report.cpp', 'harness/sample.cpp', 'harness/tally.cpp',
  cpp_args: ['-DBENCH_COMPILER="@0@ @1@"'.format(cpp.get_id(), cpp.version()),
             '-DBENCH_MISSING_PEERS="@0@"'.format(missing == [] ? 'none' : ', '.join(missing))],
  dependencies: common,
)

# Rows, and queuemgr's side of them. A suite links only the parts that it needs, so that it rebuilds quickly.
parts = {
  'plain': ['ours/core.cpp'],
  'keyed': ['ours/keyed.cpp'],
  'core': [
    'rows/core.cpp',
  ],
  'executor': [
    'rows/executor.cpp',
    'ours/executor.cpp',
  ],
  'stages': [
    'rows/stages.cpp',
    'ours/stages.cpp',
    'ours/programs.cpp',
    'ours/shared.cpp',
  ],
  'sizing': ['ours/sizing.cpp'],
  'sweep': [
    'rows/sweep.cpp',
    'ours/sweep_containers.cpp',
    'ours/sweep_policies.cpp',
    'ours/sweep_receives.cpp',
    'ours/sweep_sends.cpp',
  ],
}
suites = {
  'core': ['core', 'plain'],
  'executor': ['executor', 'plain'],
  'stages': ['stages', 'keyed', 'plain'],
  'sizing': ['sizing', 'plain'],
  'sweep': ['sweep', 'plain', 'keyed'],
  'all': ['core', 'executor', 'stages', 'sizing', 'sweep', 'plain', 'keyed'],
}
built = {}
foreach name, sources : parts
  built += {name: static_library(name, sources, include_directories: '../include', dependencies: peer_dependencies)}
endforeach
foreach suite, names : suites
  libraries = []
  foreach name : names
    libraries += built[name]
  endforeach
  executable('bench-' + suite, link_whole: libraries + [peers, harness], dependencies: peer_dependencies)
endforeach

# `sizing/run` builds these without the peers. They are listed for the linter and for editors.
foreach name : ['adaptive', 'shedding']
  executable('sizing-' + name, 'sizing' / name + '.cpp', include_directories: '../include', dependencies: common,
             build_by_default: false)
endforeach
