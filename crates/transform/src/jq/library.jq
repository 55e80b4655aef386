# The functions of jq that jaq lacks, or gives another meaning. A definition hides an earlier one.

def have_literal_numbers: true;
def have_decnum: true;

# Paths
def del(f): delpaths([path(f)]);
def pick(f): . as $whole | reduce path(f) as $at (null; setpath($at; $whole | getpath($at)));
def leaf_paths: paths(scalars);
def walk(f):
  def visit: if isarray then map(visit) elif isobject then map_values(visit) end | f;
  visit;

# Arrays and objects
def in(f): . as $key | f | has($key);
def inside(f): . as $part | f | contains($part);
def index($part): indices($part)[0];
def rindex($part): indices($part)[-1];
def _reverse: reverse;
def reverse: if . == null then [] else _reverse end;
def transpose: [range(map(length) | max // 0) as $column | map(.[$column])];
def flatten($depth):
  def items($left): .[] | if isarray and $left > 0 then items($left - 1) end;
  if $depth < 0 then error("the depth must not be negative") else [items($depth)] end;
def flatten: flatten(infinite);
def from_entries:
  reduce .[] as $entry ({};
    .[$entry | .key // .Key // .name // .Name] = ($entry | if has("value") then .value else .Value end));
def with_entries(f): to_entries | map(f) | from_entries;
def IN(candidates): . as $wanted | any(candidates; . == $wanted);
def IN(source; candidates): any(source == candidates; .);
def INDEX(rows; key): reduce rows as $row ({}; .[$row | key | tostring] = $row);
def INDEX(key): INDEX(.[]; key);

# Texts
def toboolean:
  if isboolean then . elif . == "true" then true elif . == "false" then false
  else error("only true and false can be read as a boolean") end;
def trimstr($edge): ltrimstr($edge) | rtrimstr($edge);
def _cell: if . == null then "" elif isarray or isobject then error("a cell must be a scalar") else tostring end;
def join($separator):
  reduce (.[] | _cell) as $cell (null; if . == null then $cell else . + $separator + $cell end) // "";
def _replace($old; $new): split($old) | join($new);
def @json: tojson;
def @csv: map(if isstring then "\"" + _replace("\""; "\"\"") + "\"" end) | join(",");
def @tsv:
  map(_cell | _replace("\\"; "\\\\") | _replace("\t"; "\\t") | _replace("\n"; "\\n") | _replace("\r"; "\\r"))
  | join("\t");
def @base64d: tostring | . + "=" * ((4 - length % 4) % 4) | decode_base64;

# Regular expressions
def _named: reduce (.captures[] | select(.name)) as $group ({}; .[$group.name] = $group.string);
def test($pattern; $flags): _test($pattern; $flags);
def match($pattern; $flags): _pieces($pattern; $flags)[] | objects;
def capture($pattern; $flags): match($pattern; $flags) | _named;
def scan($pattern; $flags):
  match($pattern; "g" + $flags) | if .captures == [] then .string else [.captures[].string] end;
def splits($pattern; $flags): _pieces($pattern; "g" + $flags)[] | strings;
def split($pattern; $flags): [splits($pattern; $flags)];
def sub($pattern; f; $flags):
  reduce _pieces($pattern; $flags)[] as $piece (""; . + ($piece | if isobject then _named | f end));
def gsub($pattern; f; $flags): sub($pattern; f; "g" + $flags);
def _with_flags: if isarray then . else [.] end;
def test($both): ($both | _with_flags) as [$pattern, $flags] | test($pattern; $flags);
def match($both): ($both | _with_flags) as [$pattern, $flags] | match($pattern; $flags);
def capture($both): match($both) | _named;
def scan($pattern): scan($pattern; null);
def splits($pattern): splits($pattern; null);
def sub($pattern; f): sub($pattern; f; null);
def gsub($pattern; f): sub($pattern; f; "g");

# Times. jaq's would overflow on a large number, and look up a zone's name in this machine's files.
def _seconds: if isnumber and fabs > 1e12 then error("the time is out of range") end;
def _gmtime: gmtime;
def _strftime($format): strftime($format);
def _strptime($format): strptime($format);
def gmtime: _seconds | _gmtime;
def strftime($format): _seconds | _strftime($format);
def strptime($format):
  if $format | test("%[^A-Za-z%]*Q") then error("zones have no names here") else _strptime($format) end;
def todate: strftime("%Y-%m-%dT%H:%M:%SZ");
def todateiso8601: todate;

# Streams
def tostream:
  def events($at):
    if (isarray or isobject) and length > 0
    then keys_unsorted as $keys | (($keys[] as $key | .[$key] | events($at + [$key])), [$at + $keys[-1:]])
    else [$at, .] end;
  events([]);
def fromstream(events):
  foreach events as $event ({};
    if .done then {} end
    | if ($event | length) == 2 then setpath(["value"] + $event[0]; $event[1]) end
    | .done = (($event[0] | length) + ($event | length) == 2);
    select(.done) | .value);
def truncate_stream(events):
  . as $depth | null | events | select((.[0] | length) > $depth) | .[0] |= .[$depth:];
