-- A script cannot ask DuckDB where it was read from. So the warehouse is the first of these:
SET VARIABLE daimon_folder = coalesce(
    -- the folder that the user has named;
    getvariable('daimon_warehouse'),
    -- the current folder, if it holds this script and not that of a warehouse written elsewhere;
    -- (compared in hex, since a views.sql of the user's own need not be UTF-8)
    (SELECT '.' FROM read_blob('./views.sql') WHERE contains(
        hex(content),
        hex(' = ''' || replace(getvariable('daimon_written_in'), '''', '''''') || ''';')
    )),
    -- the folder in which it was written.
    getvariable('daimon_written_in')
);

-- DuckDB takes every path as a pattern, so wildcards in the folder's name are escaped.
SET VARIABLE daimon_folder = regexp_replace(getvariable('daimon_folder'), '[*?[]', '[\0]', 'g');

SET VARIABLE daimon_folder = (
    SELECT CASE WHEN count(*) > 0 THEN getvariable('daimon_folder') ELSE error(
        'no warehouse in ' || getvariable('daimon_folder') || '. Start DuckDB in the folder of '
        || 'views.sql, or first run: SET VARIABLE daimon_warehouse = ''/that/folder'''
    ) END
    FROM glob(getvariable('daimon_folder') || '/views.sql')
);
