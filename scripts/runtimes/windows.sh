# conda-forge's Python for Windows, with this checkout of opdoctor in it, and Wine to run it.
need_programs wine:wine lld-link:lld llvm-dlltool:llvm
windows_site=.envs/windows/Lib/site-packages
[ -e .envs/windows/python.exe ] ||
  micromamba create --yes --quiet --platform win-64 --prefix "$PWD/.envs/windows" --channel conda-forge python=3.11 >&2
if [ -d .envs/windows/lib/python3.11 ]; then  # micromamba has put pip where it would be on Linux.
  mv .envs/windows/lib/python3.11/site-packages/pip* "$windows_site"
  rm -r .envs/windows/lib .envs/windows/bin
fi
# pip weighs markers for the Python that it runs in, so the dependencies are chosen here.
mapfile -t windows_needs < <(.venv/bin/python - <<'END'
from importlib.metadata import requires

from packaging.requirements import Requirement

WINDOWS = {"sys_platform": "win32", "platform_system": "Windows", "python_version": "3.11", "extra": ""}
for each in map(Requirement, [*requires("opdoctor"), "colorama"]):
    if not each.marker or each.marker.evaluate(WINDOWS):
        print(f"{each.name}{each.specifier}")
END
)
windows_stamp=.envs/windows/.installed-$(echo "${windows_needs[@]}" | cksum | cut -d' ' -f1)
if [ ! -e "$windows_stamp" ]; then
  .venv/bin/python -m pip install --quiet --upgrade --target "$windows_site" --no-compile \
    --platform win_amd64 --python-version 3.11 --only-binary :all: "${windows_needs[@]}" >&2
  touch "$windows_stamp"
fi
rm -f "$windows_site"/opdoctor*
ln -s "$PWD/opdoctor" "$PWD"/.venv/lib/python*/site-packages/opdoctor-*.dist-info "$windows_site"
ln -s "$PWD/checks" "$windows_site/opdoctor_checks"
ln -s "$PWD/fixtures" "$windows_site/opdoctor_gallery"
[ -e .envs/wine/system.reg ] || scripts/wine winecfg -v win10 > /dev/null 2>&1
[ -z "${LONG:-}" ] || [ -e .envs/powershell/bin/pwsh ] ||
  micromamba create --yes --quiet --prefix "$PWD/.envs/powershell" --channel conda-forge powershell >&2
