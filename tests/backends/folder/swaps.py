"""The ways in which users put a `new` index in the place of the one at `path`, which may be a link."""

import shutil


def rebuild(path, new):
    shutil.rmtree(path.resolve())
    shutil.copytree(new, path.resolve())


def move(path, new):
    place = path.resolve()
    place.rename(place.with_name("moved"))
    new.rename(place)


def repoint(path, new):
    path.with_name("next").symlink_to(new)
    path.with_name("next").replace(path)


def overwrite(path, new):
    shutil.copytree(new, path, dirs_exist_ok=True)


def rename_each_file(path, new):
    for file in list(new.iterdir()):
        file.replace(path / file.name)


def overwrite_without_logs(path, new):
    shutil.copytree(new, path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*-wal", "*-shm"))
