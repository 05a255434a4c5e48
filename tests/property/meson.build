# Compiled in groups of eight, which keeps the types of queues and those of pipelines apart.
property_sources = [
  # The harness, and the types of queues.
  'trial.cpp',
  'resources.cpp',
  'plan.cpp',
  'workload.cpp',
  'workload_checks.cpp',
  'queue_types.cpp',
  'traffic_test.cpp',
  'queue_limits_test.cpp',
  # Those of pipelines, and the other scenarios.
  'pipeline_types.cpp',
  'container_order_test.cpp',
  'blocked_senders_test.cpp',
  'blocked_callbacks_test.cpp',
  'idle_test.cpp',
  'backpressure_test.cpp',
  'batch_pace_test.cpp',
  'map_test.cpp',
  # The executor's, and those that bring their own types.
  'task_tree_test.cpp',
  'task_waits_test.cpp',
  'executor_limits_test.cpp',
  'shared_queues_test.cpp',
  'early_end_test.cpp',
  'branches_test.cpp',
]

# Unoptimised, the names of the sections overflow MinGW's string table.
property_args = host_machine.system() == 'windows' ? ['-O1'] : []

# A hang takes three times the patience to be reported with its seed.
test(
  'property',
  executable('property_tests', property_sources, cpp_args: property_args, dependencies: test_dep, override_options: shared_queue_types),
  suite: 'property',
  timeout: 300,
)
