subdir('support')

# One folder, one program and one suite for each area: `meson test --suite AREA` builds and runs that area alone.
subdir('core')
subdir('flow')
subdir('model')
subdir('compile_fail')
subdir('soak')
subdir('platform')
subdir('sizing')
subdir('executor')
subdir('shared')
subdir('explore')
subdir('faults') # After explore, whose scheduler it uses.
subdir('process')
subdir('stages')
subdir('property')
subdir('docs')
