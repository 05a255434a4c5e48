sources = ['adaptive_test.cpp', 'histogram_test.cpp', 'metrics_test.cpp', 'observers_fork_test.cpp',
           'shed_law_test.cpp', 'shedding_test.cpp', 'size_law_test.cpp']

jansson = dependency('jansson', required: get_option('integrations'), include_type: 'system')
if jansson.found()
  sources += 'trace_test.cpp'
endif

promtool = find_program('promtool', required: get_option('integrations'))
promtool_args = promtool.found() ? ['-DHAS_PROMTOOL'] : []

test(
  'sizing',
  executable('sizing_tests', sources, cpp_args: promtool_args, dependencies: [test_dep, jansson]),
  suite: 'sizing',
  timeout: 300,
)
