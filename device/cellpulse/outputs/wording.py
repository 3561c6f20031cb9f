"""What a console says in place of a value that is not known."""

from cellpulse.estimate.reading import Reading


def charge_needs(reading: Reading) -> str:
    if "no_profile" in reading.warnings:
        return "needs --cell"
    if "current_reversed" in reading.warnings:
        return "fix the current's sign"
    if "profile_mismatch" in reading.warnings:
        return "check --cell"
    return "needs a valid sample"


def capacity_needs(reading: Reading) -> str:
    if reading.soc is None:
        return charge_needs(reading)
    if "off_reference" in reading.warnings:
        return "needs the profile's load"
    return "discharge from full"


def health_needs(reading: Reading) -> str:
    return "needs --rated-ah" if "no_rated_capacity" in reading.warnings else "needs capacity"
