# The explorer's threads are fibers from glibc's makecontext. Of the sanitizers, it tells only ThreadSanitizer
# about them.
explore_dep = disabler()
if (
  meson.is_cross_build()
  or host_machine.system() != 'linux'
  or get_option('b_sanitize') not in ['none', 'thread']
)
  subdir_done()
endif

primitives_dep = declare_dependency(compile_args: '-DQUEUEMGR_SYNC_HEADER="explore/scheduler/primitives.hpp"')
scheduler = static_library(
  'scheduler',
  'scheduler/scheduler.cpp',
  'scheduler/strategy.cpp',
  override_options: 'optimization=1',
  pic: false,
)
explorer = static_library(
  'explorer',
  'audit.cpp',
  'check.cpp',
  'explore.cpp',
  'scheduler/fiber.cpp',
  'scheduler/primitives.cpp',
  'scheduler/search.cpp',
  'scheduler/trace.cpp',
  dependencies: [primitives_dep, test_dep],
  link_whole: scheduler,
  pic: false,
)
explore_dep = declare_dependency(link_with: explorer, dependencies: [primitives_dep, test_dep])

scenarios = [
  'features_test.cpp',
  'flow_test.cpp',
  'lock_test.cpp',
  'long_test.cpp',
  'pool_test.cpp',
  'executor_test.cpp',
  'scheduler_test.cpp',
  'shared_test.cpp',
  'shutdown_test.cpp',
  'sizing_test.cpp',
  'stages_test.cpp',
  'carrying_test.cpp',
  'stalls_test.cpp',
  'waking_test.cpp',
]
test('explore', executable('explore_tests', scenarios, dependencies: explore_dep), suite: 'explore', timeout: 300)
