has_shared_libraries = not meson.get_external_property('static_only', false)

plugin = build_target(
  'plugin',
  'plugin.cpp',
  target_type: has_shared_libraries ? 'shared_library' : 'static_library',
  dependencies: queuemgr_dep,
  gnu_symbol_visibility: 'inlineshidden',
)

test(
  'process',
  executable(
    'process_tests',
    'failed_start_test.cpp',
    'edges_test.cpp',
    'fork_test.cpp',
    'inheritance_test.cpp',
    'shared_library_test.cpp',
    dependencies: test_dep,
    link_with: plugin,
  ),
  suite: 'process',
)

exit_cases = executable('exit_cases', 'exit_cases.cpp', dependencies: queuemgr_dep, link_with: plugin)
foreach case : ['return', 'main', 'worker', 'child', 'library']
  test('exit_' + case, exit_cases, args: case, suite: 'process')
endforeach

if has_shared_libraries
  foreach name, options : {'rtti': [], 'no_rtti': ['cpp_rtti=false']}
    host = executable(
      'loading_cases_' + name,
      'loading_cases.cpp',
      dependencies: [queuemgr_dep, cpp.find_library('dl', required: false)],
      export_dynamic: host_machine.system() != 'windows',
      override_options: options,
    )
    item_library = shared_module(
      'item_library_' + name,
      'item_library.cpp',
      dependencies: queuemgr_dep,
      gnu_symbol_visibility: 'hidden',
      override_options: options,
    )
    test('load_items_' + name, host, args: ['items', item_library], suite: 'process')
  endforeach

  # Its functions are its own, and its variables are the host's. glibc never unloads a library with unique symbols.
  queue_library = shared_module(
    'queue_library',
    'queue_library.cpp',
    cpp_args: cpp.get_supported_arguments('-fvisibility-inlines-hidden', '-fno-gnu-unique'),
    dependencies: queuemgr_dep,
  )
  foreach case : ['fork', 'running', 'paused', 'shut_down', 'native_running', 'native_paused', 'native_shut_down']
    test('unload_' + case, host, args: [case, queue_library], suite: 'process')
  endforeach
endif

test(
  'no_exceptions',
  executable(
    'no_exceptions',
    'no_exceptions.cpp',
    dependencies: queuemgr_dep,
    override_options: ['cpp_eh=none', 'cpp_rtti=false'],
  ),
  suite: 'process',
)

test(
  'no_macros',
  find_program('no_macros.py'),
  args: cpp.cmd_array() + get_option('cpp_args'),
  suite: ['process', 'compile'],
)
