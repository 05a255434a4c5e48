# Each example is also a test in the suite `examples`. These need only the library, and pass by exiting with 0.
plain_examples = [
  'curl_pool',
  'own_policies',
  'queue_manager',
  'merge_sort',
]

foreach name : plain_examples
  test(name, executable(name, name + '.cpp', dependencies: queuemgr_dep), suite: 'examples')
endforeach

# Examples with arguments, checks or other libraries have a folder each.
subdir('line_count')
subdir('log_import')
subdir('asio')
subdir('seda_server')
subdir('nats_worker')
subdir('parallel_gzip')
subdir('resolver')
