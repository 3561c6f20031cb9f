"""The formats of logs, as data: the names of columns, their units, and what each maker implies.

Names are in plain form: lower case, with no spaces or punctuation. A header is a name and a unit.
"""

from dataclasses import dataclass, field

# What a column can hold. The last four are the cycler's own counters.
TIME, VOLTAGE, CURRENT, TEMPERATURE, STAMP, MODE, STEP, CYCLE = range(8)
CHARGE_IN, CHARGE_OUT, CHARGE = range(8, 11)
QUANTITIES = ("time", "voltage", "current", "temperature")

STEP_TIMES = "steptime relativetime stepduration".split()  # which restart at each step
STAMPS = "datetime dateandtime timestamp dpttime absolutetime realtime date".split()
VAGUE = ("min", "test", "duration")  # as a whole header, these and single letters are a last resort
DISCHARGE_CURRENTS = "discharge dischargecurrent loadcurrent".split()  # which are positive
AMBIENT = [
    *"ambienttemperature environmenttemperature temperaturechamber".split(),
    *"chambertemp chambert tenv".split(),
]

# Of several columns that hold one quantity, the earliest name here wins. The empty name stands
# for a header that is only a unit, such as "Amps".
NAMES: dict[int, list[str]] = {
    TIME: [
        *"testtime totaltime cumulativetime runtime progtime programduration test".split(),
        *"elapsedtime elapsed timeelapsed time uptime duration t".split(),
        "",
        *STEP_TIMES,
        *"unixtime epoch".split(),
        *STAMPS,
    ],
    VOLTAGE: [
        *"voltage cellvoltage batteryvoltage voltagemeasured potential ecell ewe".split(),
        *"vbat vbatt vcell volt vol u v loadvoltage busvoltage".split(),
        "",
    ],
    CURRENT: [
        *"current cellcurrent batterycurrent currentmeasured ibat ibatt cur i".split(),
        "",
        *DISCHARGE_CURRENTS,
    ],
    TEMPERATURE: [
        *"celltemperature temperaturecell batterytemperature batterytemp celltemp".split(),
        *"surfacetemperature surfacetemperaturet1 surfacetemperatureplus temperature".split(),
        *"temperaturemeasured temperaturet1 temperature1 auxtemperature1 aux1temperature".split(),
        *"temp temp1 logtemp001 t1 t".split(),
        *AMBIENT,
    ],
    STAMP: STAMPS,
    MODE: "state md status steptype stepname command mode".split(),
    STEP: "stepid stepindex stepnumber stepcount step ns line".split(),
    CYCLE: "cyclecount cycleindex cyclenumber cyclec cyccount cyc cycle".split(),
    CHARGE_IN: "chargingcapacity chargecapacity chgcap ahcha".split(),
    CHARGE_OUT: "dischargingcapacity dischargecapacity dchgcap ahdch".split(),
    CHARGE: [*"netcapacity ahaccu ah qqo capacity cap".split(), ""],
}


def _units(*rows: tuple[float, str]) -> dict[str, float]:
    return {name: per_unit for per_unit, names in rows for name in names.split()}


_AH = _units((1, "ah amphr"), (1e3, "mah"))
# How many of the unit make one of ours. A damaged ° or µ reads as u.
UNITS: dict[int, dict[str, float]] = {
    TIME: _units(
        (1, "s sec secs second seconds hms hhmmss hmins hminsms hmsms"),
        (1e3, "ms millis millisecond milliseconds"),
        (1e6, "us micros"),
        (1 / 60, "min mins minute minutes"),
        (1 / 3600, "h hr hrs hour hours"),
        (1 / 86400, "d day days"),
    ),
    VOLTAGE: _units((1, "v volt volts"), (1e3, "mv millivolts")),
    CURRENT: _units((1, "a amp amps ampere amperes"), (1e3, "ma milliamps"), (1e6, "ua")),
    TEMPERATURE: _units((1, "c degc celsius uc u k kelvin"), (1.8, "f degf uf")),
    CHARGE_IN: _AH,
    CHARGE_OUT: _AH,
    CHARGE: _AH,
}
TEMPERATURE_ZEROS = _units((273.15, "k kelvin"), (32, "f degf uf"))

# Headers that say, as written, that positive current charges the cell.
SIGNED_HEADERS = ("current_a", "current_ampere", "current / a")


@dataclass(frozen=True, slots=True)
class Maker:
    name: str
    marks: tuple[str, ...]  # a header with all the words of any one of these is this maker's
    implied: dict[int, float] = field(default_factory=dict)  # units that its headers leave out
    signed: bool = True  # positive charges the cell, unless a column of modes says otherwise
    step_time: bool = False  # its column called Time restarts at each step
    layered: bool = False  # rows of cycles and steps may lie between indented rows of samples
    step_table: bool = False  # only a table of steps above the header tells charge from discharge


_SI: dict[int, float] = dict.fromkeys(
    (VOLTAGE, CURRENT, TEMPERATURE, CHARGE_IN, CHARGE_OUT, CHARGE), 1
)
MAKERS = (
    Maker("Battery Archive", ("cycleindex environmenttemperaturec",)),
    Maker(
        "Neware",
        (
            *("datapoint totaltime", "datapoint cumulativetime", "datapoint steptype"),
            *("datapoint time date", "recordid", "recordindex", "recordnumber"),
            "index totaltimes",
        ),
        {TEMPERATURE: 1},
        step_time=True,
        layered=True,
    ),
    Maker(
        "Arbin",
        ("datapoint stepindex", "testtime stepindex cycleindex", "testtimes stepindex cycleindex"),
        {**_SI, TIME: 1},
    ),
    Maker("Maccor", ("rec dpttime", "rec step es", "rec amphr"), _SI),
    Maker("BioLogic", ("ewev", "ecellv")),
    Maker("Digatron", ("progtime", "programdurations", "ahaccu"), _SI),
    Maker("Basytec", ("dataset command",)),
    Maker("Novonix", ("runtimeh potentialv",)),
    Maker("ZKETECH", ("times cura volv",), signed=False, step_table=True),
    Maker("Panasonic 18650PF set", ("batterytempdegc", "chambertempdegc"), {**_SI, TIME: 1}),
    Maker("NASA battery set", ("voltagemeasured currentmeasured",), {**_SI, TIME: 1}),
)
NO_MAKER = Maker("table", (), signed=False)
