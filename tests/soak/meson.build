# Not a test: `./dev soak` builds it optimised, and runs it. It reads its heap's size from glibc.
if cpp.get_define('__GLIBC__', prefix: '#include <cstdlib>') != ''
  sources = ['main.cpp', 'flood.cpp', 'biased_lock.cpp', 'scale.cpp', 'shared.cpp']
  executable('soak', sources, dependencies: support_dep, build_by_default: false)
endif
