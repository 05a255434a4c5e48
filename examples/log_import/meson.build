if host_machine.system() == 'windows'
  subdir_done()
endif

test(
  'log_import',
  find_program('check.sh'),
  args: executable('log_import', ['log_import.cpp', 'log_format.cpp'], dependencies: queuemgr_dep),
  suite: 'examples',
  timeout: 120,
)
