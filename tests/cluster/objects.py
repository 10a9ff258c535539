from pyarrow import fs

from xpose_ray.workspace.store import Store, resolve


def store_at(uri):
    return Store(*resolve(uri))


def upload(folder, uri):
    store = store_at(uri)
    for file in folder.rglob("*"):
        if file.is_file():
            store.write(file.relative_to(folder).as_posix(), file.read_bytes())
    return uri


def names_under(uri):
    filesystem, path = resolve(uri)
    found = filesystem.get_file_info(fs.FileSelector(path, allow_not_found=True, recursive=True))
    return sorted(info.path.removeprefix(f"{path}/") for info in found if info.is_file)
