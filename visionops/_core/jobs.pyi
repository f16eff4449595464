class SpecialPath(int):
    RECYCLING: SpecialPath
    POOLING_SHORT_CUTS: SpecialPath
    UNUSED_GRADIENTS: SpecialPath

def may_take(path: int) -> bool: ...
def switch_off(paths: int) -> None: ...

class Job:
    units: int
    nanoseconds: float
    abandoned: bool
    def complete(self) -> None: ...
    def run(self, start: int, stop: int) -> None: ...
