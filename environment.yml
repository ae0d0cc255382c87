# The tools that `./dev` provides. With these on your PATH you can call `just` directly.
name: offshoot
channels:
  - conda-forge
  - nodefaults
dependencies:
  - kubernetes-server=1.34
  - kubernetes-client=1.34
  - etcd=3.4
  - just=1
  - kubernetes-helm=4
  - shellcheck
  - actionlint
  - cargo-deny
