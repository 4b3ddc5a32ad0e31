// Runs once a day. Try it with `stoke timer run report`.
'use strict';

/** @returns {Promise<string>} */
module.exports = async () => `report for ${new Date().toISOString().slice(0, 10)}\n`;
